#include "checkpoint/hub/cache.h"

#include <algorithm>
#include <fstream>
#include <system_error>

#include "core/coded_check.h"

namespace foveal::hub {
namespace {

namespace fs = std::filesystem;

constexpr const char* kNotServed = ".not_served";

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// Returns `file`, after making the folders above it.
fs::path with_folders(fs::path file) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  check_as(code_of(error), !error, "could not create {}: {}; HF_HOME chooses another place for the cache",
           file.parent_path().string(), error.message());
  return file;
}

void try_to_write(const fs::path& path, std::string_view contents) {
  try {
    PendingFile file(with_folders(path));
    file.append(contents);
    file.commit();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a read-only cache is still of use.
  }
}

}  // namespace

Cache::Cache(const fs::path& root, const ModelName& model)
    : folder_(root / fmt::format("models--{}--{}", model.owner, model.name)),
      locks_(root / ".locks" / folder_.filename()) {}

std::optional<std::string> Cache::commit_of(const std::string& revision) const {
  std::string commit = revision;
  if (!is_commit(revision)) std::ifstream(folder_ / "refs" / revision) >> commit;
  if (!is_commit(commit) || !is_there(snapshot(commit))) return {};
  return commit;
}

std::optional<fs::path> Cache::find(const std::string& commit, std::string_view file) const {
  fs::path path = snapshot(commit) / file;
  if (!is_there(path)) return {};
  return path;
}

bool Cache::has_weights(const std::string& commit) const {
  std::error_code ignored;
  return std::ranges::any_of(fs::directory_iterator(snapshot(commit), ignored), [](const fs::path& file) {
    return file.extension() == ".safetensors" && is_there(file);
  });
}

bool Cache::is_absent(const std::string& commit, std::string_view file) const {
  const fs::path marker = folder_ / ".no_exist" / commit / file;
  return is_there(marker) || is_there(marker.string() + kNotServed);
}

void Cache::note_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) != commit) try_to_write(folder_ / "refs" / revision, commit);
}

void Cache::note_absent(const std::string& commit, std::string_view file) const {
  try_to_write(folder_ / ".no_exist" / commit / file, "");
}

void Cache::note_not_served(const std::string& commit, std::string_view file) const {
  note_absent(commit, std::string(file) + kNotServed);
}

fs::path Cache::add(const std::string& commit, std::string_view file, const std::string& etag,
                    const std::function<void(File&)>& complete) const {
  File guard(with_folders(locks_ / (etag + ".lock")));
  guard.lock();
  const fs::path blob = folder_ / "blobs" / etag;
  if (!is_there(blob)) {
    File part(with_folders(blob.string() + ".incomplete"));
    complete(part);
    part.move_to(blob);
  }
  fs::path link = with_folders(snapshot(commit) / file);
  if (!is_there(link)) {
    std::error_code error;
    fs::remove(link, error);  // A link whose blob is gone.
    fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
    check_as(code_of(error), is_there(link), "could not create {}: {}", link.string(), error.message());
  }
  return link;
}

}  // namespace foveal::hub
