// Self-attention on its own: one head whose keys and values differ in width, then two heads.

#include <foveal/nn.h>

#include <iostream>

using namespace foveal;

static void show(const char* title, const nn::Module& layer, const Shape& shape) {
  const Tensor tokens = Tensor::normal(shape, /*deviation=*/1, /*seed=*/0);  // [batch, tokens, width]
  std::cout << title << ": " << to_string(shape) << " to " << to_string(layer(tokens).shape()) << '\n';
}

int main() {
  show("one head", nn::SelfAttention(/*dim=*/2, /*key_dim=*/4, /*value_dim=*/5), {4, 3, 2});
  show("two heads", nn::SelfAttention(/*dim=*/4, /*key_dim=*/4, /*value_dim=*/4, /*heads=*/2), {1, 3, 4});
}
