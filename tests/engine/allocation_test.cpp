// A program of its own, because it replaces the allocator.

#include <atomic>
#include <cstdlib>
#include <new>

#include "foveal/nn/resnet.h"
#include "foveal/nn/vision_transformer.h"
#include "support/expect.h"

namespace {

std::atomic<long> allocations = 0;

}  // namespace

// The engine's own buffers count too: each has a shared_ptr, whose control block comes from here.
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes + 1);
}
void* operator new(std::size_t bytes) {
  void* memory = operator new(bytes, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace foveal::test {
namespace {

void expect_no_allocation(const nn::Module& model) {
  const Tensor pixels = Tensor::normal({2, 3, 64, 64}, 1, 0);
  for (const int precision : {32, 16, 8}) {
    const long cold = allocations;
    const Program program = model.compile({.precision = precision, .threads = 2});
    Tensor logits = program(pixels);
    const long warm = allocations;
    program.run(pixels.shape(), pixels.values(), logits.values());
    EXPECT_EQ(allocations, warm);
    EXPECT_GT(warm, cold);
  }
}

TEST(WarmForwardPass, AllocatesNothingInAVit) {
  expect_no_allocation(nn::VisionTransformer({.image_size = 64,
                                              .patch_size = 8,
                                              .dim = 48,
                                              .depth = 2,
                                              .heads = 3,
                                              .head_dim = 16,
                                              .mlp_dim = 96,
                                              .classes = 5}));
}

TEST(WarmForwardPass, AllocatesNothingInAGatedResNet) {
  expect_no_allocation(nn::ResNet({.depths = {1, 1},
                                   .widths = {32, 64},
                                   .stem = {16},
                                   .gates = nn::Gates::se,
                                   .added_gates = {nn::Gates::gct}}));
}

}  // namespace
}  // namespace foveal::test
