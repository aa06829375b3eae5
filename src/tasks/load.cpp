#include <utility>

#include "checkpoint/checkpoint.h"
#include "checkpoint/preprocessing.h"
#include "checkpoint/repository.h"
#include "core/coded_check.h"
#include "foveal/model.h"

namespace foveal {
namespace {

Checkpoint open_and_accept(Repository& repository) {
  try {
    Checkpoint checkpoint = open_checkpoint(repository);
    repository.accept();
    return checkpoint;
  } catch (const Error& error) {
    if (repository.caveat().empty()) throw;
    fail_as(code_of(error), "{}; {}", error.what(), repository.caveat());
  }
}

Model make_model(std::string name, Checkpoint checkpoint, const Options& options,
                 const LoadOptions& changes) {
  if (changes.image_size) checkpoint.preprocessing = with_size(checkpoint.preprocessing, *changes.image_size);
  checkpoint.preprocessing.fast_decode = changes.fast_decode;
  if (changes.add_gates != nn::Gates::none) add_gates(checkpoint, changes.add_gates);
  return {std::move(name), std::move(checkpoint), options};
}

}  // namespace

Model load(const std::string& model, const Options& options, const LoadOptions& load_options) {
  describe_engine(options);  // Refuses options that cannot be met before anything is downloaded.
  return make_model(model,
                    open_and_accept(*open_repository(model, load_options.on_download, load_options.refresh)),
                    options, load_options);
}

Model load_config(const std::filesystem::path& config, const Options& options,
                  const LoadOptions& load_options) {
  return make_model(config.string(), from_config(config), options, load_options);
}

}  // namespace foveal
