#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace foveal {

/// A file that is open for writing, unbuffered. Every failure throws an Error that names it.
class File {
 public:
  /// Creates the file if need be, and keeps what it holds.
  explicit File(std::filesystem::path path);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::int64_t size() const { return size_; }

  void append(std::string_view bytes) { write_at(size_, bytes); }
  void write_at(std::int64_t offset, std::string_view bytes);
  void clear();
  /// Waits until no other process holds the file's lock, then holds it for the life of this object.
  void lock();
  /// Waits for the contents to reach the disk.
  void sync();
  /// Syncs first, so that the new name never holds less than the whole.
  void move_to(const std::filesystem::path& destination);

 private:
  [[noreturn]] void failed(std::string_view action) const;

  std::filesystem::path path_;
  int descriptor_;
  std::int64_t size_ = 0;
};

/// A file that takes its name only once it is complete. Until then, a file of that name stays as it is.
class PendingFile : public File {
 public:
  explicit PendingFile(const std::filesystem::path& destination);
  /// Removes the file unless it was committed.
  ~PendingFile();

  void commit() { move_to(destination_); }

 private:
  std::filesystem::path destination_;
};

}  // namespace foveal
