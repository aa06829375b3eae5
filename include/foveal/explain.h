#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "foveal/model.h"

namespace foveal {

/// A rectangle of an upright photo, in fractions of its height and width.
struct Region {
  double top = 0;
  double left = 0;
  double height = 1;
  double width = 1;
};

/// The factors by which one SE or GCT gate scaled its channels.
struct GateValues {
  /// Such as "stages.0.1.se".
  std::string layer;
  /// [channels].
  Tensor values;
};

/// What a model looked at in one picture. Rows and columns are a ViT's patches, or the positions of a
/// ResNet's last feature map. A tensor that does not apply has the shape [0]. The tensors are
/// computed at 32 bits, whatever the model's precision.
struct Explanation {
  /// How `map` was made: "attention rollout" or "Grad-CAM" for a classifier, and otherwise "class-token
  /// attention", "mean attention" or "feature norm".
  std::string method;
  /// The class that `map` is the evidence for, and the five best. Neither exists without a classifier.
  std::optional<Prediction> target;
  std::vector<Prediction> predictions;

  /// [rows, columns], from 0 for the least to 1 for the most. All 0 if nothing speaks for the class.
  Tensor map;
  /// [heads, rows, columns]: the attention that a ViT's class token pays each patch in the last block.
  /// Without a class token, the mean over all tokens.
  Tensor heads;
  /// [blocks, heads, queries, keys], if it was asked for. The tokens are the class token, the distillation
  /// token, the registers and then the patches, row by row.
  Tensor attention;
  /// [rows, columns, width]: the patch tokens as the model pools them, or the last feature map.
  Tensor patches;
  /// [rows, columns]: the length of each of a ViT's patch tokens as it leaves the last block.
  Tensor norms;
  /// [rows, columns, 3]: `patches` along their first principal components. Only without a classifier.
  Tensor components;
  /// In the order they run.
  std::vector<GateValues> gates;

  /// The whole picture, upright, at a size for viewing.
  Image photo;
  /// Where the rows and columns lie in it. A crop leaves some of it out, and padding reaches beyond it.
  Region region;

  /// `map` laid over `photo`, in RGB. What the model did not see is dimmed. The few patches whose `norms` are
  /// outliers take their neighbours' colour, since they speak for the whole image and not for their place.
  Image picture() const;
};

struct ExplainOptions {
  /// The index of the class to show the evidence for. Absent, it is each picture's best.
  std::optional<Index> target;
  /// Keeps every attention weight of a ViT, which takes 22 MB for ViT-B at 224×224.
  bool attention = false;
};

/// Explains a model's results. The first picture costs about as much as opening the model, so keep one for
/// many. Copies share that work, and any number of threads may call it at once.
class Explainer {
 public:
  explicit Explainer(const Model& model);

  /// Throws if the picture fails.
  Explanation operator()(const Input& input, const ExplainOptions& options = {}) const;

  /// Does that first work now. Throws if the options do not suit the model.
  void prepare(const ExplainOptions& options = {}) const;

  const Model& model() const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

/// The index of the class that a user means by an index, a label, one of a label's comma-separated names, or
/// some of its words. "#3" is always an index. Throws, listing the candidates, unless that is exactly one
/// class.
Index find_class(const Model& model, std::string_view name);

struct ExplainFolderOptions {
  /// As in ExplainOptions.
  std::optional<Index> target;
  /// Replaces the page and pictures of the same names. An input is never replaced.
  bool overwrite = false;
};

/// Called after each input, in order, with the file of its picture. One that failed has an error and neither
/// of the others. An exception ends the run and reaches its caller.
using ExplanationSink = std::function<void(const Input&, const Explanation&, const std::filesystem::path&)>;

/// Writes NAME.explained.jpg for each input into `folder`, which is created if need be, and one page for all
/// of them. Goes on past a picture that fails. Returns the page's path; throws if every picture failed, or,
/// before any work, if a file is in the way.
std::filesystem::path write_explanations(const Explainer& explainer, const std::vector<Input>& inputs,
                                         const std::filesystem::path& folder,
                                         const ExplainFolderOptions& options = {},
                                         const ExplanationSink& sink = {});

}  // namespace foveal
