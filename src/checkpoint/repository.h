#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "foveal/download.h"

namespace foveal {

/// The files of one model: a folder, or one commit on the Hugging Face Hub.
class Repository {
 public:
  Repository(const Repository&) = delete;
  Repository& operator=(const Repository&) = delete;
  virtual ~Repository() = default;

  /// Where the file is on this machine, after downloading it if need be, or nothing if the model has no
  /// such file. Throws if it cannot be fetched, or if its name leads out of the model.
  virtual std::optional<std::filesystem::path> find(std::string_view file) = 0;

  /// The names of the model's files, in order, where they are known without asking a server.
  virtual std::optional<std::set<std::string>> list() const { return std::nullopt; }

  /// Says that the model has opened. Only then does the Hub's cache point a branch at its new commit, so an
  /// update that fails halfway leaves the earlier one usable offline.
  virtual void accept() {}

  /// Why find() may have missed files that the model has. Empty if it cannot have.
  virtual std::string caveat() const { return {}; }

  /// As the user gave it.
  const std::string& name() const { return name_; }

 protected:
  explicit Repository(std::string name) : name_(std::move(name)) {}

 private:
  std::string name_;
};

/// `model` is a folder or, if there is no such folder, a Hub name with an optional "@revision".
/// Without `refresh`, a revision that is cached keeps its commit.
std::unique_ptr<Repository> open_repository(const std::string& model, DownloadProgress progress = {},
                                            bool refresh = true);

}  // namespace foveal
