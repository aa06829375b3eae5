#include <algorithm>

#include "core/check.h"
#include "data/label_matching.h"
#include "data/labelled_set.h"
#include "foveal/measure.h"
#include "tasks/schedule.h"

namespace foveal {

Evaluation evaluate(const Model& model, const std::filesystem::path& data,
                    const EvaluationProgress& progress) {
  model.require_classifier();
  check(model.labels().size() > 1, "{} has a single output, so it has no top-1 accuracy", model.name());
  const LabelledSet whole = read_labelled_set(data);
  const Split split = evaluation_split(whole);
  const LabelledSet set = select_split(whole, split);
  const std::vector<Index> targets = match_labels(set.classes, model.labels());

  Evaluation result{.split = std::string(name_of(split)), .classes = std::ssize(set.classes)};
  auto example = set.examples.begin();
  const auto score = [&](const Input& input, std::span<const Prediction> best) {
    const auto found = std::ranges::find(best, targets[example++->labels[0]], &Prediction::index);
    ++(input.error.empty() ? result.images : result.failed);
    if (found != best.end()) {
      result.top1 += found == best.begin() ? 1 : 0;
      result.top5 += 1;
    }
    if (progress) progress(input, std::ssize(set.examples));
  };
  model.predict(stream_of(set.examples, &Example::path), 5, score);

  check(result.images > 0, "{}: none of its {} images could be classified", data.string(), result.failed);
  result.top1 /= static_cast<double>(result.images);
  result.top5 /= static_cast<double>(result.images);
  return result;
}

}  // namespace foveal
