#include "foveal/model.h"

#include "binding.h"
#include "foveal/measure.h"
#include "foveal/train.h"
#include "tasks/schedule.h"

namespace foveal::python {
namespace {

/// `changes` holds the options that load shares with train.
Model open_model(const std::filesystem::path& source, bool is_config, const Options& options,
                 const nb::dict& changes, bool fast_decode, nb::handle say) {
  const TrainOptions parsed = train_options_of(changes);
  LoadOptions load_options{.image_size = parsed.image_size,
                           .add_gates = parsed.add_gates.value_or(nn::Gates::none),
                           .fast_decode = fast_decode};
  Signals signals;
  load_options.on_download = [&signals, announce = announce_downloads(say)](const Download& download) {
    announce(download);
    signals.poll();
  };
  return without_gil([&] {
    return is_config ? load_config(source, options, load_options) : load(source, options, load_options);
  });
}

/// Streams the items through `run`, and gives a list of what `convert` makes of each result. An item that
/// fails has its exception there instead. With `strict`, that ends the list.
template <class Element, class Run, class Convert>
nb::list results_of(const nb::list& items, bool strict, const Run& run, const Convert& convert) {
  struct Failed {};
  struct Result {
    std::string error;
    std::errc code;
    std::vector<Element> values;
  };
  const std::vector<Input> inputs = inputs_of(items);
  std::vector<Result> results;
  Signals signals;
  try {
    const InputStream stream = stream_of(inputs, [&](const Input& input) {
      signals.poll();
      return input;
    });
    const ReleasedGil released;
    run(stream, [&](const Input& input, std::span<const Element> result) {
      results.push_back({input.error, input.error_code, std::vector(result.begin(), result.end())});
      if (strict && !input.error.empty()) throw Failed{};
      signals.poll();
    });
  } catch (const Failed&) {  // NOLINT(bugprone-empty-catch): the last result tells of it.
  }
  nb::list list;
  for (const auto& [error, code, values] : results)
    error.empty() ? list.append(convert(values)) : list.append(exception_of(code, error));
  return list;
}

nb::list predict(const Model& model, const nb::list& items, bool strict, Index top) {
  return results_of<Prediction>(
      items, strict, [&](const InputStream& inputs, const auto& sink) { model.predict(inputs, top, sink); },
      [](const std::vector<Prediction>& best) {
        nb::list list;
        for (const Prediction& prediction : best) list.append(tuple_of(prediction));
        return list;
      });
}

EmbedOptions embed_options(const std::string& pool, bool normalize = false) {
  using nn::Pool;
  return {choose<Pool>("pool", pool, {{"native", Pool::native}, {"cls", Pool::cls}, {"mean", Pool::mean}}),
          normalize};
}

nb::list embed(const Model& model, const nb::list& items, bool strict, const std::string& pool,
               bool normalize) {
  const EmbedOptions options = embed_options(pool, normalize);
  return results_of<float>(
      items, strict, [&](const InputStream& inputs, const auto& sink) { model.embed(inputs, options, sink); },
      [](const std::vector<float>& values) { return array_of(Tensor({std::ssize(values)}, values)); });
}

EvaluationProgress progress_of(Follower& follower) {
  return [&](const Input& input, Index /*total*/) { follower.note(input); };
}

nb::dict evaluation(const Model& model, const std::filesystem::path& data,
                    const std::filesystem::path& report) {
  Follower follower;
  const Evaluation result = without_gil([&] { return evaluate(model, data, progress_of(follower), report); });
  nb::dict fields;
  fields["split"] = result.split;
  fields["classes"] = result.classes;
  fields["images"] = result.images;
  fields["top1"] = result.top1;
  fields["top5"] = result.top5;
  fields["loss"] = result.loss;
  fields["macro_f1"] = result.macro_f1;
  fields["skipped"] = follower.skipped();
  if (result.multi_label) {
    fields["mean_average_precision"] = result.multi_label->mean_average_precision;
    fields["micro_f1"] = result.multi_label->micro_f1;
    fields["exact_match"] = result.multi_label->exact_match;
  }
  return fields;
}

nb::dict comparison(const Model& model, const std::filesystem::path& data) {
  Follower follower;
  const Comparison result =
      without_gil([&] { return compare_with_32_bits(model, data, progress_of(follower)); });
  nb::dict fields;
  fields["images"] = result.images;
  fields["same_top1"] = result.same_top1;
  fields["mean_cosine"] = result.mean_cosine;
  fields["worst_cosine"] = result.worst_cosine;
  fields["worst_image"] = text_of(result.worst_image.native());
  fields["largest_difference"] = result.largest_difference;
  fields["skipped"] = follower.skipped();
  return fields;
}

nb::list images_under(const std::filesystem::path& path) {
  const InputStream stream = find_images({path == "-" ? "./-" : path});
  nb::list paths;
  while (const std::optional<Input> input = without_gil(stream.next)) {
    check_as(input->error_code, input->error.empty(), "{}", input->error);
    paths.append(text_of(input->path.native()));
  }
  return paths;
}

}  // namespace

nb::tuple tuple_of(const Prediction& prediction) {
  return nb::make_tuple(prediction.index, prediction.label, prediction.score);
}

void bind_model(nb::module_& core) {
  nb::class_<Model>(core, "Model")
      .def("predict", predict)
      .def("embed", embed)
      .def("embedding_width",
           [](const Model& model, const std::string& pool) {
             return without_gil([&] { return model.embed({}, embed_options(pool)).shape()[1]; });
           })
      .def("run",
           [](const Model& model, const Floats& pixels) {
             return array_of(without_gil([&] { return model(view_of(pixels)); }));
           })
      .def("evaluate", evaluation)
      .def("compare", comparison)
      .def("family", &Model::family)
      .def("labels", &Model::labels)
      .def("multi_label", &Model::multi_label)
      .def("input_shape", &Model::input_shape);
  core.def("load", open_model);
  core.def("find_images", images_under);
}

}  // namespace foveal::python
