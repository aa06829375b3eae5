#include "foveal/explain.h"

#include <fmt/core.h>

#include <exception>

#include "commands.h"
#include "console.h"
#include "progress.h"
#include "signals.h"
#include "text.h"

namespace foveal::cli {
namespace {

/// Ends the run in a way that removes the unfinished page.
struct Interrupted : std::exception {};

}  // namespace

ExitStatus run_explain(const Arguments& arguments) {
  const Explainer explainer(open_model(arguments));
  ExplainFolderOptions options{.overwrite = arguments.overwrite};
  if (!arguments.class_name.empty()) options.target = find_class(explainer.model(), arguments.class_name);

  // All are listed first, so that no picture written here is taken for an input.
  std::vector<Input> inputs;
  const InputStream found = find_images(arguments.paths);
  while (std::optional<Input> input = found.next()) inputs.push_back(std::move(*input));

  Tally tally;
  tally.set_total(std::ssize(inputs));
  const auto report = [&](const Input& input, const Explanation& explanation,
                          const std::filesystem::path& file) {
    if (input.error.empty()) {
      print(fmt::format("{} -> {}\n", printable(input.path.string()), printable(file.string())));
      if (explanation.target) print(table_row(*explanation.target));
    }
    tally.add(input);
    if (asked_to_stop()) throw Interrupted();
  };
  catch_stop_signals();
  try {
    say("Wrote " + write_explanations(explainer, inputs, arguments.output, options, report).string());
  } catch (const Interrupted&) {
    raise_stop_signal();
    return failure;
  }
  return tally.finish();
}

}  // namespace foveal::cli
