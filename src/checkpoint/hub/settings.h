#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace foveal::hub {

using Seconds = std::chrono::duration<double>;

/// What huggingface_hub's environment variables say.
struct Settings {
  /// Without a trailing slash.
  std::string endpoint;
  std::filesystem::path cache;
  bool offline = false;
  /// Empty if there is none.
  std::string token;
  /// Empty for the system's certificates.
  std::string certificates;
  /// How long the Hub may take to describe a file.
  Seconds answer_timeout;
  /// How long a download may stand still.
  Seconds stall_timeout;
};

Settings settings_from_environment();

}  // namespace foveal::hub
