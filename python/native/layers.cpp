#include <nanobind/stl/map.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/tuple.h>

#include "binding.h"
#include "foveal/fit.h"
#include "foveal/nn.h"

namespace foveal::python {
namespace {

using Layer = std::shared_ptr<nn::Module>;
/// A parameter's name, the parameter, and whether it is a statistic.
using Named = std::tuple<std::string, Parameter, bool>;

/// A module that was written in Python.
class Composed : public nn::Module {
 public:
  Composed(std::string kind, const std::vector<Named>& entries, nb::object forward)
      : Module(std::move(kind)), forward_(std::move(forward)) {
    for (const auto& [name, parameter, statistic] : entries)
      statistic ? add_statistic(name, parameter) : add_parameter(name, parameter);
  }

 private:
  Value forward(Value x) const override {
    const AcquiredGil gil;
    return nb::cast<Value>(forward_(nb::cast(x, nb::rv_policy::copy)));
  }

  nb::object forward_;
};

std::vector<Named> entries_of(const nn::Module& module) {
  std::vector<Named> entries;
  for (const auto& [name, parameter] : module.parameters())
    entries.emplace_back(name, parameter, module.is_statistic(parameter));
  return entries;
}

void load_state(nn::Module& module, const std::map<std::string, Floats>& arrays) {
  nn::StateDict state;
  for (const auto& [name, array] : arrays) state[name] = view_of(array);
  module.load_state_dict(state);
}

nn::Gates gates_of(const std::string& name) {
  using nn::Gates;
  return choose<Gates>("gates", name, {{"none", Gates::none}, {"se", Gates::se}, {"gct", Gates::gct}});
}

void bind_module(nb::module_& core) {
  nb::class_<Program>(core, "Program").def("run", [](const Program& program, const Floats& input) {
    return array_of(without_gil([&] { return program(view_of(input)); }));
  });
  nb::class_<nn::Module>(core, "Module")
      .def("entries", entries_of)
      .def("parameter_count", &nn::Module::parameter_count)
      .def("load_state", load_state)
      .def("save", save_weights, nb::call_guard<ReleasedGil>())
      .def("load", load_weights)
      .def("trace", [](const nn::Module& module, Value x) { return module(x); })
      .def("compile", &nn::Module::compile, nb::keep_alive<0, 1>())
      .def("with_gates", [](const nn::Module& resnet, const std::string& gates) -> Layer {
        return dynamic_cast<const nn::ResNet&>(resnet).with_gates(gates_of(gates));
      });
}

template <class Kind, class... Arguments>
Layer make(const Arguments&... arguments) {
  return std::make_shared<Kind>(arguments...);
}

template <class Kind>
Layer pool(Index kernel, Index stride, Index padding, bool ceil_mode) {
  return make<Kind>(PoolOptions{kernel, stride, padding, ceil_mode});
}

Layer convolution(Index in, Index out, Index kernel, Index stride, Index padding, Index groups, bool bias) {
  return make<nn::Conv2d>(in, out, kernel, ConvOptions{stride, padding, groups}, bias);
}

Layer patch_embedding(Index height, Index width, Index patch_size, Index dim, Index channels, float dropout,
                      float embed_std) {
  return make<nn::PatchEmbedding>(nn::Extent(height, width), patch_size, dim, channels, dropout, embed_std);
}

Layer vision_transformer(Index height, Index width, Index patch_size, Index dim, Index depth, Index heads,
                         Index head_dim, Index mlp_dim, Index classes, Index channels, float dropout,
                         bool shared_norm, float embed_std) {
  return make<nn::VisionTransformer>(nn::VitConfig{{height, width},
                                                   patch_size,
                                                   dim,
                                                   depth,
                                                   heads,
                                                   head_dim,
                                                   mlp_dim,
                                                   classes,
                                                   channels,
                                                   dropout,
                                                   shared_norm,
                                                   embed_std});
}

Layer resnet(const std::string& block, const Shape& depths, const Shape& widths, const Shape& stem,
             const std::string& gates, Index classes, Index channels, float dropout, float drop_path,
             Index groups, Index base_width, bool average_shortcut) {
  using Kind = nn::ResidualKind;
  const Kind kind = choose<Kind>("block", block, {{"basic", Kind::basic}, {"bottleneck", Kind::bottleneck}});
  return make<nn::ResNet>(nn::ResNetConfig{kind, depths, widths, stem, gates_of(gates), classes, channels,
                                           dropout, drop_path, groups, base_width, average_shortcut});
}

}  // namespace

void bind_layers(nb::module_& core) {
  bind_module(core);
  core.def("compose", make<Composed, std::string, std::vector<Named>, nb::object>);
  core.def("Linear", make<nn::Linear, Index, Index, bool>);
  core.def("LayerNorm", make<nn::LayerNorm, Index, float>);
  core.def("LayerScale", make<nn::LayerScale, Index, float>);
  core.def("Conv2d", convolution);
  core.def("BatchNorm2d", make<nn::BatchNorm2d, Index, float>);
  core.def("MaxPool2d", pool<nn::MaxPool2d>);
  core.def("AvgPool2d", pool<nn::AvgPool2d>);
  core.def("GlobalAvgPool2d", make<nn::GlobalAvgPool2d>);
  core.def("SelfAttention", make<nn::SelfAttention, Index, Index, Index, Index>);
  core.def("MultiHeadAttention", make<nn::MultiHeadAttention, Index, Index, Index, float>);
  core.def("PatchEmbedding", patch_embedding);
  core.def("Mlp", make<nn::Mlp, Index, Index, float>);
  core.def("EncoderBlock", make<nn::EncoderBlock, Index, Index, Index, Index, float, bool>);
  core.def("AttentionPool", make<nn::AttentionPool, Index, Index, Index>);
  core.def("VisionTransformer", vision_transformer);
  core.def("SqueezeExcitation", make<nn::SqueezeExcitation, Index, Index, bool, float>);
  core.def("GatedChannelTransform", make<nn::GatedChannelTransform, Index, float, std::string, bool>);
  core.def("ResNet", resnet);
}

}  // namespace foveal::python
