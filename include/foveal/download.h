#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace foveal {

/// How far the download of one of a model's files has come.
struct Download {
  std::string_view model;
  std::string_view file;
  /// In bytes. The first report of a resumed download starts above 0.
  std::int64_t received = 0;
  std::int64_t size = 0;
};

/// Called many times a second. Throwing from it ends the download, which a later load resumes.
using DownloadProgress = std::function<void(const Download&)>;

}  // namespace foveal
