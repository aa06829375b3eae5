#include <fmt/core.h>

#include "commands.h"
#include "console.h"
#include "progress.h"
#include "text.h"

namespace foveal::cli {
namespace {

void print_json(const Model& model, const Evaluation& result) {
  std::string json =
      fmt::format(R"({{"model": {}, "split": "{}", "classes": {}, "images": {}, "failed": {}, )"
                  R"("top1": {}, "top5": {}, "loss": {}, "macro_f1": {})",
                  json_string(model.name()), result.split, result.classes, result.images, result.failed,
                  result.top1, result.top5, result.loss, result.macro_f1);
  if (const auto& multi = result.multi_label) {
    json += fmt::format(R"(, "micro_f1": {}, "mean_average_precision": {}, "exact_match": {})",
                        multi->micro_f1, multi->mean_average_precision, multi->exact_match);
  }
  print(json + "}\n");
}

void print_table(const Model& model, const Evaluation& result) {
  const auto percent = [](double fraction) { return fmt::format("{:.2f}%", 100 * fraction); };
  std::vector<std::pair<std::string_view, std::string>> fields{{"Model", model.name()},
                                                               {"Split", result.split},
                                                               {"Classes", std::to_string(result.classes)},
                                                               {"Images", std::to_string(result.images)},
                                                               {"Top-1", percent(result.top1)},
                                                               {"Top-5", percent(result.top5)},
                                                               {"Loss", fmt::format("{:.4f}", result.loss)},
                                                               {"Macro F1", percent(result.macro_f1)}};
  if (const auto& multi = result.multi_label) {
    fields.insert(fields.end(), {{"Micro F1", percent(multi->micro_f1)},
                                 {"Mean AP", percent(multi->mean_average_precision)},
                                 {"Exact match", percent(multi->exact_match)}});
  }
  print_fields(fields);
}

}  // namespace

ExitStatus run_eval(const Arguments& arguments) {
  const Model model = open_model(arguments);
  Tally tally;
  const auto count = [&](const Input& input, Index total) {
    tally.set_total(total);
    tally.add(input);
  };
  const Evaluation result = evaluate(model, arguments.data, count, arguments.report);
  (arguments.format == Format::json ? print_json : print_table)(model, result);
  return tally.finish();
}

}  // namespace foveal::cli
