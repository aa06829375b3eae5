// The table of cases on every back end, against the reference with no pass run.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "backends/cases.h"
#include "backends/cpu/backend.h"
#include "backends/reference/backend.h"
#include "graph/geometry.h"
#include "support/expect.h"
#include "support/run_graph.h"

#ifdef FOVEAL_CUDA
#include "backends/cuda/backend.h"
#include "cuda/support.h"
#endif

namespace foveal::test {
namespace {

struct Target {
  std::string name;
  std::function<std::shared_ptr<Backend>(int threads)> make;
  /// For cases with a product. All others must be right to 32 bits.
  double tolerance;
  /// Why this machine cannot run it, if so.
  std::string obstacle;
};

std::ostream& operator<<(std::ostream& out, const Target& target) { return out << target.name; }

constexpr double kTolerance32 = 1e-5;

std::vector<Target> targets() {
  std::vector<Target> all;
  for (const Isa isa : supported_isas()) {
    for (const auto& [precision, tolerance] : {std::pair{32, kTolerance32}, {16, 2e-3}, {8, 5e-2}}) {
      std::string plain_format;
      for (const bool pairs : {false, true}) {
        const auto make = [=, bits = precision](int threads) {
          return cpu::make_backend(isa, bits, ThreadPool::shared(threads), pairs);
        };
        const std::string format = make(1)->describe().operands;
        if (std::exchange(plain_format, format) == format || (precision == 8 && !format.starts_with("int8")))
          continue;
        all.push_back(
            {fmt::format("{}_{}{}", name_of(isa), precision, pairs ? "_paired" : ""), make, tolerance});
      }
    }
  }
#ifdef FOVEAL_CUDA
  for (const int precision : {32, 16}) {
    const double tolerance = precision == 32 ? kTolerance32 : 2e-3;
    const auto on_gpu = [=](std::optional<int> candidate) {
      return [=](int threads) {
        return cuda::make_backend(precision, ThreadPool::shared(threads), {candidate});
      };
    };
    all.push_back({fmt::format("cuda_{}", precision), on_gpu({}), tolerance, why_no_gpu()});
    all.push_back({fmt::format("cuda_libraries_{}", precision), on_gpu(0), tolerance, why_no_gpu()});
  }
#endif
  return all;
}

const std::vector<Tensor>& inputs_of(const Case& test) {
  static std::map<std::string, std::vector<Tensor>> known;
  auto& inputs = known[test.name];
  if (inputs.empty()) inputs = random_inputs(test.graph);
  return inputs;
}

const std::vector<Tensor>& expected(const Case& test) {
  static std::map<std::string, std::vector<Tensor>> known;
  auto& outputs = known[test.name];
  if (outputs.empty()) outputs = run(test.graph, reference::make_backend(), inputs_of(test));
  return outputs;
}

bool has_product(const Graph& graph) {
  return std::ranges::any_of(
      graph.nodes, [&](const Node& node) { return !node.constant && multiply_adds(graph, node) > 0; });
}

/// bfloat16, which a GPU trains in, has three bits fewer than the other formats of 16. Attention raises its
/// rounded scores to a power, so PyTorch's gradients are off by as much.
double tolerance_of(const Graph& lowered, const Target& target) {
  if (!std::ranges::contains(lowered.nodes, Storage::bfloat16, &Node::storage)) return target.tolerance;
  const auto attends = [](const Node& node) { return node.as<op::AttentionGradient>() != nullptr; };
  return std::ranges::any_of(lowered.nodes, attends) ? 2.5e-2 : 8 * target.tolerance;
}

/// Whether a product's rounding can move a value across a relu's corner, where the gradient jumps. Such a
/// case cannot be compared element by element below 32 bits.
bool has_jumps(const Graph& graph) {
  const Op corner = op::UnaryGradient{Function::relu};
  return has_product(graph) && std::ranges::contains(graph.nodes, corner, &Node::op);
}

void expect_outputs(const std::vector<Tensor>& actual, const std::vector<Tensor>& wanted, double tolerance,
                    const Case& test) {
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    EXPECT_TRUE(is_close(actual[i], wanted[i], tolerance)) << "output " << i << " of " << test.name;
  }
}

void compare(const Case& test, const Target& target, const std::shared_ptr<ConstantStore>& store,
             bool passes) {
  const Plan plan(passes ? optimize(test.graph, store->backend().fusions()) : test.graph, store);
  const double tolerance = has_product(test.graph) ? tolerance_of(plan.graph(), target) : kTolerance32;
  const std::vector<Tensor>& inputs = inputs_of(test);
  const std::vector<Tensor> first = run(plan, inputs);
  if (tolerance == kTolerance32 || !has_jumps(test.graph))
    expect_outputs(first, expected(test), tolerance, test);
  expect_outputs(run(plan, inputs), first, 0, test);  // Now over the first run's leftovers.
}

void compare_with_reference(const Target& target, bool passes) {
  const auto store = std::make_shared<ConstantStore>(target.make(2));
  for (const Case& test : cases()) EXPECT_NO_THROW(compare(test, target, store, passes)) << test.name;
}

TEST(Passes, KeepTheReferencesResults) {
  compare_with_reference({"reference", [](int) { return reference::make_backend(); }, kTolerance32}, true);
}

class Ops : public ::testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    if (!GetParam().obstacle.empty()) GTEST_SKIP() << GetParam().obstacle;
  }
};

TEST_P(Ops, MatchTheReferenceWithoutPasses) { compare_with_reference(GetParam(), false); }

TEST_P(Ops, MatchTheReferenceWithPasses) { compare_with_reference(GetParam(), true); }

TEST_P(Ops, GiveTheSameBitsWithAnyThreadCount) {
  const auto one = GetParam().make(1);
  const auto five = GetParam().make(5);
  for (const Case& test : cases()) {
    const Graph graph = optimize(test.graph, one->fusions());
    const std::vector<Tensor>& inputs = inputs_of(test);
    expect_outputs(run(graph, five, inputs), run(graph, one, inputs), 0, test);
  }
}

INSTANTIATE_TEST_SUITE_P(, Ops, ::testing::ValuesIn(targets()),
                         [](const auto& row) { return row.param.name; });

}  // namespace
}  // namespace foveal::test
