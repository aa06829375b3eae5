#include <algorithm>

#include "binding.h"
#include "foveal/fit.h"
#include "train/option_table.h"

namespace foveal::python {
namespace {

nb::object fields_of(const std::optional<Score>& score) {
  if (!score) return nb::none();
  return nb::make_tuple(score->accuracy, score->loss, score->images, score->multi_label);
}

/// In the order of the fields of foveal.Epoch.
nb::object fields_of(const EpochSummary& epoch) {
  return nb::make_tuple(epoch.stage, epoch.epoch, epoch.last_epoch, epoch.images, epoch.train_loss, epoch.lr,
                        epoch.seconds, epoch.saved, fields_of(epoch.validation));
}

/// Calls `run` with hooks that lead to the methods of `listener`. An exception from a signal's handler first
/// stops the run in good order. Gives the history, the epoch that was kept and the test score.
template <class Run>
nb::tuple follow(nb::handle listener, const Run& run) {
  const nb::object say = listener.attr("say");
  const auto pass_text_to = [&](const char* method) {
    return [&listener, method](const std::string& text) {
      const AcquiredGil gil;
      listener.attr(method)(text_of(text));
    };
  };
  Signals signals;
  std::exception_ptr interruption;
  const TrainHooks hooks{.on_message = pass_text_to("say"),
                         .on_skip = pass_text_to("skip"),
                         .on_epoch =
                             [&](const EpochSummary& epoch) {
                               const AcquiredGil gil;
                               listener.attr("epoch")(fields_of(epoch));
                             },
                         .on_download = announce_downloads(say),
                         .stop =
                             [&] {
                               try {
                                 signals.poll();
                               } catch (const nb::python_error&) {
                                 interruption = std::current_exception();
                               }
                               return interruption != nullptr;
                             }};
  const TrainResult result = without_gil([&] { return run(hooks); });
  if (interruption) std::rethrow_exception(interruption);
  nb::list history;
  for (const EpochSummary& epoch : result.history) history.append(fields_of(epoch));
  return nb::make_tuple(history, fields_of(*result.kept), fields_of(result.test));
}

/// The precision is among the options, where it can be absent.
TrainOptions placed(const nb::dict& options, const Options& engine) {
  TrainOptions parsed = train_options_of(options);
  parsed.threads = engine.threads;
  parsed.device = engine.device;
  return parsed;
}

nb::tuple run_train(const std::filesystem::path& data, const std::filesystem::path& output,
                    const nb::dict& options, const Options& engine, std::optional<std::filesystem::path> file,
                    bool resume, bool overwrite, nb::handle listener) {
  TrainOptions parsed = placed(options, engine);
  parsed.file = std::move(file);
  parsed.resume = resume;
  parsed.overwrite = overwrite;
  return follow(listener, [&](const TrainHooks& hooks) { return train(data, output, parsed, hooks); });
}

/// `arrays` holds the inputs and the labels, and then perhaps those to validate on.
nb::tuple run_fit(nn::Module& module, const std::vector<Floats>& arrays, const nb::dict& options,
                  const Options& engine, nb::handle listener) {
  const TrainOptions parsed = placed(options, engine);
  const auto pair_at = [&](int i) {
    return LabelledTensors{view_of(arrays.at(i)), view_of(arrays.at(i + 1))};
  };
  const LabelledTensors data = pair_at(0);
  const auto validation = arrays.size() > 2 ? std::optional(pair_at(2)) : std::nullopt;
  return follow(listener,
                [&](const TrainHooks& hooks) { return fit(module, data, parsed, hooks, validation); });
}

}  // namespace

TrainOptions train_options_of(const nb::dict& options) {
  TrainOptions parsed;
  for (const auto& [key, value] : options) {
    const auto option = std::ranges::find(train_option_table(), bytes_of(key), &TrainOption::name);
    if (option == train_option_table().end())
      throw nb::type_error(fmt::format("unexpected keyword argument '{}'", bytes_of(key)).c_str());
    option->assign(parsed, bytes_of(value));
  }
  return parsed;
}

void bind_training(nb::module_& core) {
  core.def("train", run_train, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
           nb::arg(), nb::arg());
  core.def("fit", run_fit);
  core.def("option_names", [] {
    std::vector<std::string> names(train_option_table().size());
    std::ranges::transform(train_option_table(), names.begin(), &TrainOption::name);
    return names;
  });
}

}  // namespace foveal::python
