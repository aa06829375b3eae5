#include "checkpoint/hub/client.h"

#include <algorithm>
#include <charconv>
#include <thread>
#include <utility>

#include "checkpoint/hub/sha256.h"
#include "core/coded_check.h"

namespace foveal::hub {
namespace {

constexpr int kMostRedirects = 20;
constexpr int kMostRetries = 5;
constexpr Seconds kFirstWait(0.5);
constexpr Seconds kLongestWait(60);
constexpr Seconds kHurriedTimeout(2);

/// The number that `text` starts with.
std::optional<std::int64_t> leading_count(std::string_view text) {
  std::int64_t value = 0;
  const std::from_chars_result result = std::from_chars(text.data(), text.data() + text.size(), value);
  if (result.ec != std::errc() || value < 0) return {};
  return value;
}

/// "https://host:port/".
std::string origin_of(const std::string& url) {
  return url.substr(0, url.find('/', url.find("//") + 2)) + '/';
}

bool is_transient(long status) {
  return status == 0 || status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

/// How long the server asks us to stay away.
std::optional<Seconds> requested_wait(const Response& response) {
  std::optional<std::int64_t> seconds = leading_count(response.header("retry-after"));
  const std::string limit = response.header("ratelimit");
  if (const std::size_t at = limit.find("t=");
      !seconds && response.status == 429 && at != std::string::npos) {
    seconds = leading_count(limit.substr(at + 2));
  }
  if (!seconds) return {};
  return Seconds(*seconds);
}

/// The header that describes the file behind a redirect, or else the response's own.
std::string linked_header(const Response& response, const std::string& linked, const std::string& own) {
  return response.header(response.headers.contains(linked) ? linked : own);
}

std::string etag_of(const Response& response) {
  std::string etag = linked_header(response, "x-linked-etag", "etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

bool names_commit(const Response& response) { return response.headers.contains("x-repo-commit"); }

bool describes_linked_file(const Response& response) {
  return response.headers.contains("x-linked-etag") && response.headers.contains("x-linked-size");
}

/// Empty if the file is as the Hub described it.
std::string fault_in(const File& part, const RemoteFile& remote) {
  if (part.size() != remote.size) return fmt::format("got {} bytes, expected {}", part.size(), remote.size);
  if (is_sha256(remote.etag) && sha256_of(part.path()) != remote.etag) {
    return "its SHA-256 is not the one that the Hub lists";
  }
  return {};
}

}  // namespace

Client::Client(Settings settings, ModelName model)
    : settings_(std::move(settings)), model_(std::move(model)), http_(settings_.certificates) {}

std::string Client::resolve(bool hurry) {
  const Request request{
      .url = url_of(model_.revision, "config.json"),
      .timeout = hurry ? std::min(settings_.answer_timeout, kHurriedTimeout) : settings_.answer_timeout};
  const auto attempt = [&] { return follow(request, names_commit); };
  const Response response = hurry ? attempt() : with_retries(attempt);
  const bool answered = response.status >= 200 && response.status < 400;
  if (!answered && response.header("x-error-code") != "EntryNotFound") refused(response);
  std::string commit = response.header("x-repo-commit");
  check(is_commit(commit), "the server's answer names no commit, so it does not look like the Hub");
  check(!is_commit(model_.revision) || commit == model_.revision, "the Hub answered for another commit");
  return commit;
}

RemoteFile Client::describe(const std::string& commit, std::string_view file) {
  const Request request{.url = url_of(commit, file), .timeout = settings_.answer_timeout};
  const Response response = with_retries([&] { return follow(request, describes_linked_file); });
  const std::string code = response.header("x-error-code");
  if (code == "EntryNotFound") return {.presence = RemoteFile::Presence::absent};
  if (response.status == 404 && code.empty()) return {.presence = RemoteFile::Presence::not_served};
  if (response.status != 200 && response.redirect.empty()) refused(response);

  std::string etag = etag_of(response);
  const auto size = leading_count(linked_header(response, "x-linked-size", "content-length"));
  check(is_plain_name(etag) && size, "the Hub gave no usable ETag and size");
  return {.url = request.url, .etag = std::move(etag), .size = *size};
}

void Client::download(const RemoteFile& remote, File& part, const std::function<void()>& progress) {
  // What an earlier run left may be the damaged part, so that earns a second try from the start.
  for (bool inherited = part.size() > 0;; inherited = false) {
    fetch_rest(remote, part, progress);
    const std::string fault = fault_in(part, remote);
    if (fault.empty()) return;
    part.clear();
    check(inherited, "the download is damaged: {}", fault);
  }
}

void Client::fetch_rest(const RemoteFile& remote, File& part, const std::function<void()>& progress) {
  std::int64_t furthest = part.size();
  const auto attempt = [&] {
    bool started = false;
    const auto receive = [&](long status, std::string_view piece) {
      // A server that ignores the range sends the file from its start.
      if (!std::exchange(started, true) && status != 206) part.clear();
      if (part.size() + std::ssize(piece) > remote.size) {
        part.clear();
        fail("the download is damaged: got more than the expected {} bytes", remote.size);
      }
      part.append(piece);
      progress();
    };
    return follow(
        {.url = remote.url, .timeout = settings_.stall_timeout, .offset = part.size(), .receive = receive});
  };
  const auto attempt_while_advancing = [&] {
    Response response = attempt();
    for (; response.status == 0 && part.size() > furthest; response = attempt()) {
      furthest = part.size();
      if (furthest == remote.size) return Response{.status = 200};
    }
    return response;
  };
  if (part.size() >= remote.size) return;
  progress();
  if (const Response response = with_retries(attempt_while_advancing); response.status / 100 != 2) {
    refused(response);
  }
}

std::string Client::url_of(std::string_view revision, std::string_view file) const {
  return fmt::format("{}/{}/{}/resolve/{}/{}", settings_.endpoint, model_.owner, model_.name,
                     escape_url(revision), escape_url(file, "/"));
}

Response Client::follow(Request request, const Enough& enough) {
  for (int hop = 0; hop <= kMostRedirects; ++hop) {
    request.token = request.url.starts_with(origin_of(settings_.endpoint)) ? settings_.token : "";
    Response response = http_.send(request);
    has_answered_ |= response.status != 0;
    if (response.redirect.empty() || (enough && enough(response))) return response;
    request.url = response.redirect;
  }
  fail("the Hub redirects without end");
}

Response Client::with_retries(const std::function<Response()>& attempt) {
  for (int retry = 0;; ++retry) {
    Response response = attempt();
    // A Hub that was never reached means that there is no network, which waiting does not cure.
    if (!is_transient(response.status) || retry == kMostRetries || (response.unreachable && !has_answered_)) {
      return response;
    }
    const Seconds wait = requested_wait(response).value_or(kFirstWait * (1 << retry));
    check_as(std::errc::connection_aborted, wait <= kLongestWait,
             "the Hub answered HTTP {} and asks to wait {:.0f} seconds", response.status, wait.count());
    std::this_thread::sleep_for(wait);
  }
}

/// Quotes neither the server's text nor an address, since either can hold a secret.
void Client::refused(const Response& response) const {
  const long status = response.status;
  const std::string code = response.header("x-error-code");
  using enum std::errc;
  check_as(connection_aborted, status != 0, "the connection to the Hub failed ({})", response.failure);
  check_as(no_such_file_or_directory, code != "RevisionNotFound",
           "the model has no revision \"{}\" on the Hub", model_.revision);
  const char* remedy = settings_.token.empty() ? "set HF_TOKEN" : "check that your token may read it";
  check_as(permission_denied, code != "GatedRepo", "the model is gated: accept its terms on the Hub and {}",
           remedy);
  check_as(no_such_file_or_directory, status != 401 && status != 403 && status != 404,
           "the Hub has no such model, or keeps it private (HTTP {}): check the spelling, or {}", status,
           remedy);
  check_as(connection_aborted, status != 429, "the Hub is limiting requests (HTTP 429): try again later");
  fail_as(connection_aborted, "the Hub answered HTTP {}", status);
}

}  // namespace foveal::hub
