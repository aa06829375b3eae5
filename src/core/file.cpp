#include "core/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <utility>

#include "core/coded_check.h"

namespace foveal {
namespace {

std::filesystem::path temporary_name(const std::filesystem::path& destination) {
  return fmt::format("{}.{:08x}.partial", destination.string(), std::random_device()());
}

}  // namespace

File::File(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) failed("create");
  size_ = lseek(descriptor_, 0, SEEK_END);
}

File::~File() { close(descriptor_); }

void File::write_at(std::int64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) failed("write");
    bytes.remove_prefix(written);
    offset += written;
    size_ = std::max(size_, offset);
  }
}

void File::clear() {
  if (ftruncate(descriptor_, 0) != 0) failed("write");
  size_ = 0;
}

void File::lock() {
  while (flock(descriptor_, LOCK_EX) != 0) {
    if (errno != EINTR) failed("lock");
  }
}

void File::sync() {
  if (fsync(descriptor_) != 0) failed("write");
}

void File::move_to(const std::filesystem::path& destination) {
  sync();
  if (std::rename(path_.c_str(), destination.c_str()) != 0) failed("rename");
  path_ = destination;
}

void File::failed(std::string_view action) const {
  const std::error_code error = errno_code();
  fail_as(code_of(error), "could not {} {}: {}", action, path_.string(), error.message());
}

PendingFile::PendingFile(const std::filesystem::path& destination)
    : File(temporary_name(destination)), destination_(destination) {}

PendingFile::~PendingFile() {
  if (path() != destination_) unlink(path().c_str());
}

}  // namespace foveal
