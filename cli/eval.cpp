#include <fmt/core.h>

#include "commands.h"
#include "console.h"
#include "progress.h"
#include "text.h"

namespace foveal::cli {
namespace {

std::string percent(double fraction) { return fmt::format("{:.2f}%", 100 * fraction); }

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

void print_json(const Model& model, const Comparison& result) {
  print(fmt::format(
      R"({{"model": {}, "precision": {}, "fast_decode": {}, "images": {}, "failed": {}, "same_top1": {}, )"
      R"("mean_cosine": {}, "worst_cosine": {}, "worst_image": {}, "largest_difference": {}}})"
      "\n",
      json_string(model.name()), model.options().precision, model.preprocessing().fast_decode, result.images,
      result.failed, result.same_top1 ? fmt::format("{}", *result.same_top1) : "null", result.mean_cosine,
      result.worst_cosine, json_string(result.worst_image.string()), result.largest_difference));
}

void print_table(const Model& model, const Comparison& result) {
  std::vector<std::pair<std::string_view, std::string>> fields{
      {"Model", model.name()},
      {"Compared", fmt::format("{} bits{} against 32 bits", model.options().precision,
                               model.preprocessing().fast_decode ? " with --fast-decode" : "")},
      {"Images", std::to_string(result.images)}};
  if (result.same_top1) fields.emplace_back("Same top-1", percent(*result.same_top1));
  fields.insert(
      fields.end(),
      {{"Mean cosine", fmt::format("{:.6f}", result.mean_cosine)},
       {"Worst cosine", fmt::format("{:.6f} ({})", result.worst_cosine, result.worst_image.string())},
       {"Largest difference", fmt::format("{:.3g} in the {}", result.largest_difference,
                                          result.same_top1 ? "logits" : "embeddings")}});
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
  const auto show = [&](const auto& result) {
    arguments.format == Format::json ? print_json(model, result) : print_table(model, result);
  };
  if (arguments.compare) {
    show(compare_with_32_bits(model, arguments.data, count));
  } else {
    show(evaluate(model, arguments.data, count, arguments.report));
  }
  return tally.finish();
}

}  // namespace foveal::cli
