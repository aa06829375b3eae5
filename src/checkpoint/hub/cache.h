#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/hub/names.h"
#include "core/file.h"

namespace foveal::hub {

/// One model's part of huggingface_hub's cache, in that library's layout and under its locks:
///
///     models--OWNER--NAME/blobs/ETAG                contents
///                         snapshots/COMMIT/FILE     a link to a blob
///                         refs/REVISION             the commit of a branch or tag
///                         .no_exist/COMMIT/FILE     the commit has no such file
///
/// Foveal adds .no_exist/COMMIT/FILE.not_served, for a file that a mirror lacked. That is no proof that the
/// commit lacks it, so huggingface_hub must not take it for one.
class Cache {
 public:
  Cache(const std::filesystem::path& root, const ModelName& model);

  /// The commit of a revision, if any of its files are here.
  std::optional<std::string> commit_of(const std::string& revision) const;
  std::optional<std::filesystem::path> find(const std::string& commit, std::string_view file) const;
  bool has_weights(const std::string& commit) const;
  bool is_absent(const std::string& commit, std::string_view file) const;

  /// These three only save later requests, so they do nothing in a cache that cannot be written.
  void note_commit(const std::string& revision, const std::string& commit) const;
  void note_absent(const std::string& commit, std::string_view file) const;
  void note_not_served(const std::string& commit, std::string_view file) const;

  /// Adds a file. Unless its contents are here already, `complete` gets whatever part of them an earlier
  /// download left, and must finish it or throw. One process does that while the others wait.
  std::filesystem::path add(const std::string& commit, std::string_view file, const std::string& etag,
                            const std::function<void(File&)>& complete) const;

 private:
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace foveal::hub
