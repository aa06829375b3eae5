// save_probe SOURCE OUT CHANGE... opens a model, changes it and saves it. It prints, as JSON, the labels and
// the logits that the model had for the fixtures' picture before it was saved.

#include <fmt/format.h>

#include <map>
#include <span>

#include "checkpoint/families/family.h"
#include "checkpoint/fixtures.h"
#include "checkpoint/preprocessing.h"
#include "checkpoint/save.h"

namespace foveal {
namespace {

void apply(const std::string& change, Checkpoint& model) {
  const std::map<std::string, FitMode> fits = {
      {"crop", FitMode::crop}, {"squash", FitMode::squash}, {"pad", FitMode::pad}};
  if (change == "head" || change == "sigmoid") {
    model = with_new_head(model, test::kAwkwardLabels, change == "sigmoid", {0.1F, 0.2F});
  } else if (change == "own") {
    model.origin.reset();
  } else if (change == "trained_se") {
    test::add_trained_gates(model, nn::Gates::se);
  } else if (change == "se" || change == "gct") {
    add_gates(model, change == "se" ? nn::Gates::se : nn::Gates::gct);
  } else if (fits.contains(change)) {
    model.preprocessing = with_fit(model.preprocessing, fits.at(change));
  } else {
    model.preprocessing = with_size(model.preprocessing, {std::stoi(change), number_after(change, "x")});
  }
}

void run(std::span<char*> arguments) {
  Checkpoint model = test::open_folder(arguments[1]);
  for (const char* change : arguments.subspan(3)) apply(change, model);
  save_checkpoint(model, arguments[2]);
  std::vector<std::string> labels = model.labels;
  for (std::string& label : labels) label = json_quote(label);
  const Tensor logits = labels.empty() ? Tensor() : (*model.network)(test::picture_for(model));
  fmt::print(R"({{"labels": [{}], "logits": [{}]}})", fmt::join(labels, ", "),
             fmt::join(logits.values(), ", "));
}

}  // namespace
}  // namespace foveal

int main(int count, char** arguments) {
  if (count < 3) return 2;
  foveal::run({arguments, static_cast<std::size_t>(count)});
}
