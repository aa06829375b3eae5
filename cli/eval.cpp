#include <fmt/core.h>

#include "commands.h"
#include "console.h"
#include "progress.h"
#include "text.h"

namespace foveal::cli {

ExitStatus run_eval(const Arguments& arguments) {
  const Model model = open_model(arguments);
  Tally tally;
  const Evaluation result = evaluate(model, arguments.data, [&](const Input& input, Index total) {
    tally.set_total(total);
    tally.add(input);
  });
  if (arguments.format == Format::json) {
    print(fmt::format(R"({{"model": {}, "split": "{}", "classes": {}, "images": {}, "failed": {}, )"
                      R"("top1": {}, "top5": {}}})"
                      "\n",
                      json_string(model.name()), result.split, result.classes, result.images, result.failed,
                      result.top1, result.top5));
  } else {
    print_fields({{"Model", model.name()},
                  {"Split", result.split},
                  {"Classes", std::to_string(result.classes)},
                  {"Images", std::to_string(result.images)},
                  {"Top-1", fmt::format("{:.2f}%", 100 * result.top1)},
                  {"Top-5", fmt::format("{:.2f}%", 100 * result.top5)}});
  }
  return tally.finish();
}

}  // namespace foveal::cli
