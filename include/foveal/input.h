#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "foveal/image.h"

namespace foveal {

/// A picture for a model: a file, or an image in memory. Either converts implicitly.
struct Input {
  Input() = default;
  Input(const char* file) : path(file) {}
  Input(const std::string& file) : path(file) {}
  Input(std::filesystem::path file) : path(std::move(file)) {}
  Input(Image pixels) : image(std::move(pixels)) {}

  std::filesystem::path path;
  /// If present, the file is not read.
  std::optional<Image> image;
  /// Likewise: the contents of a file, which must outlive the call.
  std::optional<std::span<const std::byte>> encoded;
  /// Why the picture has no result, as "PATH: cause". Empty if nothing went wrong.
  std::string error;
  /// As in CodedError, or 0.
  std::errc error_code{};
};

/// Any number of pictures, asked for one at a time.
struct InputStream {
  /// Gives nothing at the end. Calls may come from any thread, but never overlap.
  std::function<std::optional<Input>()> next;
  /// Whether next() may wait, as for a line on a pipe. No result then waits for a later input.
  bool live = false;
};

/// The image files under `paths`, found as they are needed. Each path is a file, a folder (searched
/// recursively, in sorted order), or "-" for a list of those on standard input.
InputStream find_images(std::vector<std::string> paths);

}  // namespace foveal
