#pragma once

#include <optional>
#include <string>
#include <string_view>

// Every name that becomes part of a path in the cache is checked here, whether a user, a checkpoint or a
// server supplied it.

namespace foveal::hub {

struct ModelName {
  std::string owner;
  std::string name;
  /// A branch, a tag or a commit.
  std::string revision = "main";
};

/// Reads "owner/name" or "owner/name@revision". Anything else gives nothing.
std::optional<ModelName> parse_model_name(std::string_view text);

/// Throws unless `file` is a relative path that stays inside the model.
void check_file_name(std::string_view model, std::string_view file);

/// Whether `text` is a single path component of letters, digits, '_', and after the first, '-' and '.'.
bool is_plain_name(std::string_view text);
bool is_commit(std::string_view text);
bool is_sha256(std::string_view text);

}  // namespace foveal::hub
