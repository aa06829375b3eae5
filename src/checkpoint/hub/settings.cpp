#include "checkpoint/hub/settings.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <sstream>

#include "core/check.h"

namespace foveal::hub {
namespace {

namespace fs = std::filesystem;

/// The first of the variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names, std::string fallback = {}) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

/// Expands a leading "~", which reaches us from service files and quoted assignments.
fs::path path_variable(std::initializer_list<const char*> names, const fs::path& fallback) {
  std::string path = variable(names, fallback);
  if (path.starts_with("~/")) path.replace(0, 1, variable({"HOME"}, "~"));
  return path;
}

bool flag_variable(std::initializer_list<const char*> names) {
  std::string value = variable(names);
  std::ranges::transform(value, value.begin(), [](unsigned char c) { return std::tolower(c); });
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

Seconds timeout_variable(const char* name) {
  constexpr double kLongest = 3600;
  const double seconds = std::strtod(variable({name}).c_str(), nullptr);
  return Seconds(seconds > 0 ? std::min(seconds, kLongest) : 10);
}

/// Only the first word counts, so that a line ending cannot reach the request's headers.
std::string find_token(const fs::path& home) {
  std::string token;
  std::istringstream(variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})) >> token;
  if (token.empty()) std::ifstream(path_variable({"HF_TOKEN_PATH"}, home / "token")) >> token;
  return token;
}

}  // namespace

Settings settings_from_environment() {
  const fs::path home =
      path_variable({"HF_HOME"}, path_variable({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
  Settings settings{
      .endpoint = variable({"HF_ENDPOINT"}, "https://huggingface.co"),
      .cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"),
      .offline = flag_variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
      .token = find_token(home),
      .certificates = variable({"SSL_CERT_FILE", "CURL_CA_BUNDLE"}),
      .answer_timeout = timeout_variable("HF_HUB_ETAG_TIMEOUT"),
      .stall_timeout = timeout_variable("HF_HUB_DOWNLOAD_TIMEOUT"),
  };
  check(!settings.cache.string().starts_with("~/"), "HOME is not set: set HF_HOME to a folder for models");
  check(settings.endpoint.starts_with("https://") || settings.endpoint.starts_with("http://"),
        "HF_ENDPOINT must start with https:// or http://");
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  return settings;
}

}  // namespace foveal::hub
