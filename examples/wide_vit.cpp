// A Vision Transformer of unusual proportions: three heads, each twice as wide as the tokens, and blocks
// whose two branches share one norm.

#include <foveal/nn.h>

#include <iomanip>
#include <iostream>

using namespace foveal;

int main() {
  const nn::VisionTransformer vit({.image_size = 224,
                                   .patch_size = 16,
                                   .dim = 1000,
                                   .depth = 3,
                                   .heads = 3,
                                   .head_dim = 2000,
                                   .mlp_dim = 2000,
                                   .classes = 2,
                                   .dropout = 0.3F,
                                   .shared_norm = true,
                                   .embed_std = 1});
  std::cout << vit.parameter_count() << " parameters\n";

  const Tensor probabilities = vit.predict(Tensor::normal({1, 3, 224, 224}, /*deviation=*/1, /*seed=*/0));
  const auto p = probabilities.values();
  std::cout << std::fixed << std::setprecision(4) << p[0] << " + " << p[1] << " = " << p[0] + p[1] << '\n';
}
