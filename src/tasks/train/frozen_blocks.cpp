#include "tasks/train/frozen_blocks.h"

#include <algorithm>
#include <string_view>

#include "core/available_memory.h"
#include "nn/taps.h"
#include "nn/training_graph.h"
#include "tasks/schedule.h"

namespace foveal {
namespace {

using nn::with_rows;

/// Traces the whole network with its input in place of a block's output. All before that is then dead.
class Rest : public nn::Module {
 public:
  Rest(const nn::ImageModel& network, Index blocks, Shape image)
      : Module(network.kind()), network_(network), blocks_(blocks), image_(std::move(image)) {
    for (const auto& [name, parameter] : network.parameters())
      network.is_statistic(parameter) ? add_statistic(name, parameter) : add_parameter(name, parameter);
  }

 private:
  Value forward(Value x) const override {
    nn::TapRecorder recorder;
    recorder.replace(nn::Tapped::block, blocks_ - 1, x);
    return network_(Value(0.0F).broadcast_to(with_rows(image_, x.size(0))));
  }

  const nn::ImageModel& network_;
  Index blocks_;
  Shape image_;
};

}  // namespace

FrozenBlocks::FrozenBlocks(const nn::ImageModel& network, Index blocks, const Shape& image,
                           const Options& options)
    : options_(options),
      blocks_(
          [&network, blocks](Value pixels) {
            const nn::TapRecorder recorder;
            network(pixels);
            return recorder.all(nn::Tapped::block).at(blocks - 1).value;
          },
          options),
      image_(image),
      rest_(std::make_unique<Rest>(network, blocks, image)) {}

Shape FrozenBlocks::output_shape(Index batch) const { return with_rows(blocks_.prepare(image_), batch); }

Tensor FrozenBlocks::operator()(const Tensor& pixels, bool keep) {
  const Index batch = pixels.shape()[0];
  const Index size = element_count(image_);
  Tensor outputs = Tensor::uninitialized(output_shape(batch));
  const Index width = outputs.size() / batch;

  std::vector<std::pair<Index, std::size_t>> missing;
  for (Index row = 0; row < batch; ++row) {
    const std::string_view bytes(reinterpret_cast<const char*>(pixels.data() + row * size),
                                 size * sizeof(float));
    const std::size_t hash = std::hash<std::string_view>()(bytes);
    if (const auto found = kept_.find(hash); found != kept_.end()) {
      std::ranges::copy(found->second, outputs.data() + row * width);
    } else {
      missing.emplace_back(row, hash);
    }
  }
  if (missing.empty()) return outputs;

  // A GPU would plan and tune anew for each number of images.
  const Index rows = options_.device == Device::cpu ? std::ssize(missing) : batch;
  Tensor unseen = Tensor::filled(with_rows(image_, rows), 0);
  for (Index i = 0; i < std::ssize(missing); ++i)
    std::copy_n(pixels.data() + missing[i].first * size, size, unseen.data() + i * size);
  const Tensor computed = run_batch(blocks_, options_, unseen);
  keep = keep && (kept() + batch) * width * sizeof(float) < memory_budget() / 2;
  for (Index i = 0; i < std::ssize(missing); ++i) {
    const std::span<const float> output = computed.values().subspan(i * width, width);
    std::ranges::copy(output, outputs.data() + missing[i].first * width);
    if (keep) kept_.try_emplace(missing[i].second, output.begin(), output.end());
  }
  return outputs;
}

}  // namespace foveal
