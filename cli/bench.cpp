#include <fmt/core.h>

#include "columns.h"
#include "commands.h"
#include "console.h"
#include "text.h"

namespace foveal::cli {
namespace {

/// All the ops as one.
OpProfile total_of(const std::vector<OpProfile>& ops) {
  OpProfile total{.kind = "Total"};
  for (const OpProfile& op : ops) {
    total.calls += op.calls;
    total.ms_per_image += op.ms_per_image;
    total.operations_per_second += op.operations_per_second * op.ms_per_image;
  }
  total.operations_per_second /= total.ms_per_image;
  return total;
}

std::string profile_json(const Benchmark& result) {
  const double total_ms = total_of(result.ops).ms_per_image;
  const double peak = result.peak_operations_per_second;
  const auto or_null = [](bool known, double value) { return known ? fmt::format("{:.6g}", value) : "null"; };
  std::string list;
  for (const OpProfile& op : result.ops) {
    const double rate = op.operations_per_second;
    list += fmt::format(
        R"({}{{"kind": {}, "shape": {}, "calls": {}, "ms_per_image": {:.6g}, "share": {:.6g}, )"
        R"("operations_per_second": {}, "share_of_peak": {}}})",
        list.empty() ? "" : ", ", json_string(op.kind), to_string(op.shape), op.calls, op.ms_per_image,
        op.ms_per_image / total_ms, or_null(rate > 0, rate), or_null(rate > 0 && peak > 0, rate / peak));
  }
  return fmt::format(R"(, "peak_operations_per_second": {}, "ops": [{}])", or_null(peak > 0, peak), list);
}

std::string profile_table(const Benchmark& result) {
  const OpProfile total = total_of(result.ops);
  const double peak = result.peak_operations_per_second;
  std::vector<Row> rows{{"Op", "Shape", "Calls", "ms/image", "Share", "GOP/s", "Of peak"}};
  const auto add = [&](const OpProfile& op, const std::string& shape) {
    const double rate = op.operations_per_second;
    rows.push_back({op.kind, shape, std::to_string(op.calls), fmt::format("{:.3f}", op.ms_per_image),
                    fmt::format("{:.1f}%", 100 * op.ms_per_image / total.ms_per_image),
                    rate > 0 ? fmt::format("{:.1f}", rate / 1e9) : "",
                    rate > 0 && peak > 0 ? fmt::format("{:.0f}%", 100 * rate / peak) : ""});
  };
  for (const OpProfile& op : result.ops) add(op, to_string(op.shape));
  add(total, "");
  const std::string note =
      fmt::format("\nThe peak is {:.1f} GOP/s, in a bare multiply-add loop.\n", peak / 1e9);
  return '\n' + aligned(rows, 2) + (peak > 0 ? note : "");
}

}  // namespace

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
        R"("fastest_ms_per_image": {:.6g}, "images_per_second": {:.6g}{}}})"
        "\n",
        json_string(model.name()), arguments.benchmark.train, input[0], to_string(input),
        model.options().precision, json_string(engine.operands), json_string(engine.hardware), engine.threads,
        result.runs, result.ms_per_image, result.fastest_ms_per_image, rate,
        arguments.benchmark.profile ? profile_json(result) : ""));
  } else {
    print_fields({{"Model", model.name()},
                  {"Work", arguments.benchmark.train ? "an optimiser step" : "inference"},
                  {"Input", to_string(input)},
                  {"Engine", describe(engine)},
                  {"Time", fmt::format("{:.4g} ms per image (median of {} runs; fastest {:.4g})",
                                       result.ms_per_image, result.runs, result.fastest_ms_per_image)},
                  {"Rate", fmt::format("{:.1f} images per second", rate)}});
    if (arguments.benchmark.profile) print(profile_table(result));
  }
  return success;
}

}  // namespace foveal::cli
