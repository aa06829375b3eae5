// A network of one's own, with both kinds of channel gate. The engine folds and fuses it as it does its own
// models.

#include <foveal/nn.h>

#include <iostream>

using namespace foveal;

class GatedNetwork : public nn::Module {
 public:
  GatedNetwork() : Module("GatedNetwork") {}

 private:
  Value forward(Value x) const override {
    x = bn_(conv1_(x)).relu();
    x = (x + se_(conv2_(gct_(x)))).relu();
    return head_(x.mean({2, 3}));
  }

  const Module& conv1_ = add<nn::Conv2d>("conv1", 3, 32, 3, ConvOptions{.stride = 2, .padding = 1});
  const Module& bn_ = add<nn::BatchNorm2d>("bn", 32);
  const Module& gct_ = add<nn::GatedChannelTransform>("gct", 32);
  const Module& conv2_ = add<nn::Conv2d>("conv2", 32, 32, 3, ConvOptions{.padding = 1});
  const Module& se_ = add<nn::SqueezeExcitation>("se", 32, /*reduction=*/4);
  const Module& head_ = add<nn::Linear>("head", 32, 10);
};

int main() {
  const GatedNetwork network;
  const Tensor images = Tensor::normal({4, 3, 32, 32}, /*deviation=*/1, /*seed=*/0);
  for (const nn::LayerSummary& layer : nn::summarize(network, images.shape())) {
    if (layer.depth != 1) continue;
    std::cout << layer.kind << ": " << to_string(layer.output) << ", " << layer.parameters << " parameters\n";
  }

  const Program program = network.compile({.precision = 16});
  std::cout << "logits " << to_string(program(images).shape()) << '\n';
}
