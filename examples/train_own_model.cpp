// Trains a network of one's own to tell lying stripes from upright ones.

#include <foveal/nn.h>

#include <iostream>

using namespace foveal;

class Stripes : public nn::Module {
  Value forward(Value x) const override { return head_(conv_(x).relu().mean({2, 3})); }

  const Module& conv_ = add<nn::Conv2d>("conv", 1, 8, 3);
  const Module& head_ = add<nn::Linear>("head", 8, 2);
};

constexpr Index kBatch = 16;

/// Noisy 8×8 images. Image i is of class i % 2.
Tensor images(std::uint64_t seed) {
  Tensor batch = Tensor::normal({kBatch, 1, 8, 8}, /*deviation=*/0.5F, seed);
  for (Index i = 0; i < batch.size(); ++i) batch.data()[i] += i / 64 % 2 == 0 ? i / 8 % 2 : i % 2;
  return batch;
}

int main() {
  Tensor targets = Tensor::filled({kBatch, 2}, 0);
  for (Index i = 0; i < kBatch; ++i) targets.data()[2 * i + i % 2] = 1;

  Stripes network;
  nn::Trainer trainer(network, {.optimizer = {.clip_norm = 1}});
  for (int step = 0; step < 100; ++step) trainer.step(images(step), targets, /*learning_rate=*/0.02F);
  trainer.write_back();

  const Tensor logits = network(images(100));
  int right = 0;
  for (Index i = 0; i < kBatch; ++i) right += logits.data()[2 * i + i % 2] > logits.data()[2 * i + 1 - i % 2];
  std::cout << right << " of " << kBatch << " new images right\n";
}
