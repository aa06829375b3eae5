#include "data/hold_out.h"

#include <algorithm>
#include <cmath>

#include "image/random.h"

namespace foveal {
namespace {

/// The examples under each class, then those without a label.
std::vector<std::vector<Index>> stratify(const LabelledSet& set) {
  std::vector<Index> counts(set.classes.size());
  for (const Example& example : set.examples) {
    for (const Index label : example.labels) ++counts[label];
  }
  std::vector<std::vector<Index>> strata(counts.size() + 1);
  for (Index i = 0; i < std::ssize(set.examples); ++i) {
    const std::vector<Index>& labels = set.examples[i].labels;
    const auto rarest = std::ranges::min_element(labels, {}, [&](Index label) { return counts[label]; });
    strata[labels.empty() ? counts.size() : *rarest].push_back(i);
  }
  return strata;
}

}  // namespace

void hold_out(LabelledSet& set, double fraction, std::uint64_t seed) {
  if (fraction == 0) return;
  for (std::vector<Index>& stratum : stratify(set)) {
    const Index size = std::ssize(stratum);
    if (size < 3) continue;
    Random({seed, static_cast<std::uint64_t>(stratum[0])}).shuffle(stratum);
    stratum.resize(std::clamp<Index>(std::llround(fraction * size), 1, size - 1));
    for (const Index example : stratum) set.examples[example].split = Split::validation;
  }
}

}  // namespace foveal
