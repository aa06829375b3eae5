#include <fmt/core.h>

#include "checkpoint/hub/settings.h"
#include "checkpoint/preprocessing.h"
#include "commands.h"
#include "console.h"
#include "core/isa.h"
#include "layer_table.h"
#include "text.h"

namespace foveal::cli {
namespace {

void print_machine(const Options& options) {
  std::string isas;
  for (const Isa isa : supported_isas()) isas += fmt::format("{}{}", isas.empty() ? "" : ", ", name_of(isa));
  const auto engine_at = [&](int precision) {
    Options changed = options;
    changed.precision = precision;
    return describe(describe_engine(changed));
  };
  const hub::Settings hub = hub::settings_from_environment();
  print_fields({{"Version", FOVEAL_VERSION},
                {"Build", FOVEAL_BUILD_TYPE ", " FOVEAL_COMPILER},
                {"Instruction sets", isas},
                {"Precision 32", engine_at(32)},
                {"Precision 16", engine_at(16)},
                {"Precision 8", options.device == Device::cpu ? engine_at(8) : "only on the CPU"},
                {"Model cache", hub.cache.string() + (hub.offline ? " (offline)" : "")}});
}

std::string describe_classes(const std::vector<std::string>& labels) {
  if (labels.empty()) return "none: the model only embeds";
  if (labels.size() == 1) return fmt::format("1, \"{}\"", labels[0]);
  return fmt::format(R"({}, from "{}" to "{}")", labels.size(), labels.front(), labels.back());
}

/// A network's embedding as a module, since one without a classifier cannot be called.
class Embedder : public nn::Module {
 public:
  explicit Embedder(const nn::ImageModel& network) : network_(network) {}

 private:
  Value forward(Value pixels) const override { return network_.embed(pixels, nn::Pool::native); }

  const nn::ImageModel& network_;
};

void print_model(const Model& model) {
  const nn::ImageModel& network = model.network();
  const std::vector<nn::LayerSummary> layers = network.classes() > 0
                                                   ? nn::summarize(network, model.input_shape())
                                                   : nn::summarize(Embedder(network), model.input_shape());
  const nn::LayerSummary& whole = layers.front();
  print_fields(
      {{"Model", model.name()},
       {"Family", model.family()},
       {"Classes", describe_classes(model.labels())},
       {"Preprocessing", model.has_preprocessing() ? foveal::describe(model.preprocessing())
                                                   : "unknown: there is no preprocessor_config.json"},
       {"Shapes", fmt::format("{} to {}", to_string(model.input_shape()), to_string(whole.output))},
       {"Parameters", abbreviate(static_cast<double>(network.parameter_count()))},
       {"Multiply-adds", abbreviate(static_cast<double>(whole.multiply_adds)) + " per image"},
       {"Engine", describe(describe_engine(model.options()))}});
  print('\n' + layer_table(layers));
}

}  // namespace

ExitStatus run_info(const Arguments& arguments) {
  if (arguments.model.empty()) {
    print_machine(arguments.options);
  } else {
    print_model(open_model(arguments));
  }
  return success;
}

}  // namespace foveal::cli
