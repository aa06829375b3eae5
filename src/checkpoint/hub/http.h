#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "checkpoint/hub/settings.h"

namespace foveal::hub {

struct Request {
  std::string url;
  /// Sent as a bearer token unless empty.
  std::string token;
  /// For the whole of a HEAD request, or for any pause in a GET.
  Seconds timeout;
  /// The first byte that is wanted.
  std::int64_t offset = 0;
  /// Takes the body of a 2xx response, piece by piece. Without it, the request is a HEAD.
  std::function<void(long status, std::string_view piece)> receive;
};

struct Response {
  /// 0 if the exchange broke off, and then `failure` says why.
  long status = 0;
  std::string failure;
  /// Whether the failure came before any trusted connection was made.
  bool unreachable = false;
  /// The absolute address that a redirect points to.
  std::string redirect;
  /// By lower-case name.
  std::map<std::string, std::string> headers;

  /// Empty if absent.
  std::string header(const std::string& name) const;
};

/// Sends requests one at a time and keeps their connections open. It follows no redirects.
class Http {
 public:
  /// `certificates` is a PEM file, or empty for the system's.
  explicit Http(const std::string& certificates);

  /// Throws only what `request.receive` throws.
  Response send(const Request& request);

 private:
  std::unique_ptr<void, void (*)(void*)> curl_;
};

/// Percent-encodes everything but unreserved characters and those in `kept`.
std::string escape_url(std::string_view text, std::string_view kept = {});

}  // namespace foveal::hub
