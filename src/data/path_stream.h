#pragma once

#include <filesystem>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

namespace foveal {

/// A file to decode, or a place where none could be found.
struct FoundPath {
  std::filesystem::path path;
  /// "PATH: cause" for a folder that cannot be read, or an argument that holds no images; otherwise empty.
  /// A file that is missing or damaged has no error here: decoding it will say so.
  std::string error;
  std::errc error_code{};
};

/// Expands PATH arguments one file at a time, holding only the listings of the folders it is inside.
/// An argument is a file, a folder (searched recursively, in sorted order), or "-" for a list of files and
/// folders, one a line. Within folders, hidden files and those that are not images are passed over.
class PathStream {
 public:
  /// `list` is read for "-", and must outlive the stream.
  PathStream(std::vector<std::string> arguments, std::istream& list);
  PathStream(PathStream&&) noexcept;
  PathStream& operator=(PathStream&&) noexcept;
  ~PathStream();

  /// Empty at the end. Not safe to call from two threads at once.
  std::optional<FoundPath> next();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace foveal
