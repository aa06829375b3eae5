#include <fmt/core.h>

#include <span>

#include "commands.h"
#include "console.h"
#include "progress.h"
#include "text.h"

namespace foveal::cli {
namespace {

using Predictions = std::span<const Prediction>;

std::string as_table(const Input& input, Predictions predictions) {
  if (!input.error.empty()) return {};
  std::string text = printable(input.path.string()) + '\n';
  for (const Prediction& each : predictions) text += table_row(each);
  return text;
}

std::string as_json(const Input& input, Predictions predictions) {
  const std::string path = json_string(input.path.string());
  if (!input.error.empty())
    return fmt::format("{{\"path\": {}, \"error\": {}}}\n", path, json_string(input.error));
  std::string list;
  for (const Prediction& each : predictions) {
    list += fmt::format(R"({}{{"index": {}, "label": {}, "score": {}}})", list.empty() ? "" : ", ",
                        each.index, json_string(each.label), each.score);
  }
  return fmt::format("{{\"path\": {}, \"predictions\": [{}]}}\n", path, list);
}

constexpr std::string_view kCsvHeader = "path,rank,index,label,score,error\n";

std::string as_csv(const Input& input, Predictions predictions) {
  // Only a relative path can look like a formula, and with this guard it still names the file.
  const std::string path = csv_field(input.path.string(), "./");
  if (!input.error.empty()) return fmt::format("{},,,,,{}\n", path, csv_field(input.error));
  std::string text;
  for (Index rank = 1; const Prediction& each : predictions) {
    text += fmt::format("{},{},{},{},{},\n", path, rank++, each.index, csv_field(each.label), each.score);
  }
  return text;
}

}  // namespace

std::string table_row(const Prediction& prediction) {
  return fmt::format("  {:5.1f}%  {}\n", 100 * prediction.score, printable(prediction.label));
}

ExitStatus run_predict(const Arguments& arguments) {
  const Model model = open_model(arguments);
  model.require_classifier();
  const Format format = arguments.format;
  const auto as_text = format == Format::table ? as_table : format == Format::json ? as_json : as_csv;
  if (format == Format::csv) print(kCsvHeader);
  Tally tally(arguments.paths);
  model.predict(find_images(arguments.paths), arguments.top,
                [&](const Input& input, Predictions predictions) {
                  print(as_text(input, predictions));
                  tally.add(input);
                });
  return tally.finish();
}

}  // namespace foveal::cli
