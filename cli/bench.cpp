#include <fmt/core.h>

#include "commands.h"
#include "console.h"
#include "text.h"

namespace foveal::cli {

ExitStatus run_bench(const Arguments& arguments) {
  const Model model = open_model(arguments);
  const Engine engine = describe_engine(model.options());
  const Shape input = model.input_shape(arguments.benchmark.batch);
  const Benchmark result = benchmark(model, arguments.benchmark);
  const double rate = 1000 / result.ms_per_image;
  if (arguments.format == Format::json) {
    print(fmt::format(
        R"({{"model": {}, "train": {}, "batch": {}, "input": {}, "precision": {}, "operands": {}, )"
        R"("hardware": {}, "threads": {}, "runs": {}, "ms_per_image": {:.6g}, )"
        R"("fastest_ms_per_image": {:.6g}, "images_per_second": {:.6g}}})"
        "\n",
        json_string(model.name()), arguments.benchmark.train, input[0], to_string(input),
        model.options().precision, json_string(engine.operands), json_string(engine.hardware), engine.threads,
        result.runs, result.ms_per_image, result.fastest_ms_per_image, rate));
  } else {
    print_fields({{"Model", model.name()},
                  {"Work", arguments.benchmark.train ? "an optimiser step" : "inference"},
                  {"Input", to_string(input)},
                  {"Engine", describe(engine)},
                  {"Time", fmt::format("{:.4g} ms per image (median of {} runs; fastest {:.4g})",
                                       result.ms_per_image, result.runs, result.fastest_ms_per_image)},
                  {"Rate", fmt::format("{:.1f} images per second", rate)}});
  }
  return success;
}

}  // namespace foveal::cli
