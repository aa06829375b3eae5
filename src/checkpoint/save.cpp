#include "checkpoint/save.h"

#include <optional>
#include <system_error>

#include "checkpoint/labels.h"
#include "checkpoint/library_format.h"
#include "checkpoint/own_format.h"
#include "core/coded_check.h"

namespace foveal {
namespace {

ModelFiles files_of(const Checkpoint& checkpoint) {
  if (auto files = in_library_format(checkpoint)) return *std::move(files);
  ModelFiles files{.config = write_own_config(checkpoint)};
  const TensorNames names = own_names(*checkpoint.network);
  for (const auto& [name, parameter] : checkpoint.network->parameters()) {
    files.tensors.merge(names.outgoing(name, parameter));
  }
  return files;
}

void remove_stale(const std::filesystem::path& file) {
  std::error_code error;
  std::filesystem::remove(file, error);
  check_system(error, "could not remove {}", file.string());
}

}  // namespace

void save_checkpoint(const Checkpoint& checkpoint, const std::filesystem::path& folder) {
  checkpoint.require_preprocessing();
  check(std::ssize(checkpoint.labels) == checkpoint.network->classes(),
        "a model of {} classes cannot be saved with {} labels", checkpoint.network->classes(),
        checkpoint.labels.size());
  check_labels(checkpoint.labels);
  const ModelFiles files = files_of(checkpoint);

  PendingFile weights(folder / "model.safetensors");
  write_safetensors(weights, files.tensors, {{"format", "pt"}});
  PendingFile config(folder / "config.json");
  config.append(files.config);
  config.sync();
  std::optional<PendingFile> preprocessor;
  if (!files.preprocessor_config.empty()) {
    preprocessor.emplace(folder / "preprocessor_config.json").append(files.preprocessor_config);
    preprocessor->sync();
  }

  weights.commit();
  if (preprocessor) {
    preprocessor->commit();
    remove_stale(folder / "processor_config.json");  // It would take precedence.
  } else {
    remove_stale(folder / "preprocessor_config.json");
  }
  config.commit();
}

}  // namespace foveal
