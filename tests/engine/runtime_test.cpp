#include <random>

#include "backends/cpu/backend.h"
#include "core/memory.h"
#include "runtime/arena.h"
#include "support/expect.h"
#include "support/run_graph.h"

namespace foveal::test {
namespace {

std::shared_ptr<ConstantStore> cpu_store() {
  return std::make_shared<ConstantStore>(cpu::make_backend(default_isa(), 16, ThreadPool::shared(2)));
}

TEST(Arena, NeverOverlapsBlocksThatLiveAtOnce) {
  std::mt19937 random(1);
  std::vector<Block> blocks;
  for (int i = 0; i < 300; ++i) {
    const int first = static_cast<int>(random() % 100);
    blocks.push_back({1 + random() % 10000, first, first + static_cast<int>(random() % 10)});
  }
  const std::size_t total = lay_out(blocks);
  for (const Block& a : blocks) {
    ASSERT_EQ(a.offset % kAlignment, 0);
    ASSERT_LE(a.offset + a.bytes, total);
    for (const Block& b : blocks) {
      const bool at_once = a.first_step <= b.last_step && b.first_step <= a.last_step;
      ASSERT_FALSE(&a != &b && at_once && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes);
    }
  }
}

TEST(Plan, NeedsNoMoreMemoryForADeeperChain) {
  const auto arena_for = [](int depth) {
    const auto chain = [&](Values x) {
      for (int i = 0; i < depth; ++i) x[0] = linear(x[0], Parameter::normal({64, 64}, 1)).softmax();
      return x;
    };
    return Plan(trace({{100, 64}}, chain), cpu_store()).arena_bytes();
  };
  EXPECT_EQ(arena_for(20), arena_for(3));
}

TEST(Plan, GivesAttentionMemoryLinearInTheTokens) {
  const auto arena_for = [](Index tokens) {
    const auto attend = [](const Values& x) { return Values{attention(x[0], x[0], x[0], 2)}; };
    return Plan(trace({{1, tokens, 64}}, attend), cpu_store()).arena_bytes();
  };
  EXPECT_LE(arena_for(10000), 11 * arena_for(1000));
}

TEST(Plan, SharesPackedWeightsWhileAnyPlanHoldsThem) {
  int loads = 0;
  const Parameter weight({8, 8}, [&] {
    ++loads;
    return Tensor::filled({8, 8}, 1);
  });
  const auto store = cpu_store();
  const auto plan_for = [&](Index rows) {
    return Plan(trace({{rows, 8}}, [&](const Values& x) { return Values{linear(x[0], weight)}; }), store);
  };
  {
    const Plan first = plan_for(1);
    const Plan second = plan_for(50);
    EXPECT_EQ(loads, 1);
  }
  plan_for(1);
  EXPECT_EQ(loads, 2);
}

}  // namespace
}  // namespace foveal::test
