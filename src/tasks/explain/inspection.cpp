#include "tasks/explain/inspection.h"

#include <cmath>

#include "backends/select.h"
#include "core/check.h"
#include "foveal/nn/vision_transformer.h"
#include "nn/taps.h"
#include "ops/gradient.h"
#include "passes/passes.h"
#include "runtime/plan.h"

namespace foveal {
namespace {

using nn::Tapped;

/// One block's attention, for a batch of one. The fused op never stores its weights, so they are worked out
/// again from what it reads.
class AttentionSite {
 public:
  explicit AttentionSite(Value result) : node_(node_of(result)) {}

  Value queries() const { return value_of(node_.inputs[0]); }

  /// [heads, queries, keys], for any of the queries.
  Value weights(Value some_queries) const {
    const Index head_width = some_queries.size(2) / heads();
    const float scale = 1 / std::sqrt(static_cast<float>(head_width));
    return products(some_queries * scale, value_of(node_.inputs[1])).softmax();
  }

  /// The gradient of the weights, given that of the result.
  Value weight_gradient(Value gradient) const { return products(gradient, value_of(node_.inputs[2])); }

 private:
  Index heads() const { return node_.as<op::Attention>()->heads; }

  /// a bᵀ within each head's columns.
  Value products(Value a, Value b) const {
    const Index width = a.size(2) / heads();
    std::vector<Value> parts;
    parts.reserve(heads());
    for (Index first = 0; first < a.size(2); first += width) {
      parts.push_back(
          linear(a.slice(2, first, first + width), b.slice(2, first, first + width).select(0, 0)));
    }
    return concat(parts, 0);
  }

  const Node& node_;
};

/// Chefer, Gur and Wolf (2021): a block passes relevance from its queries to its keys by the mean over heads
/// of (weights ⊙ their gradient)⁺, and also straight on. Returns what each token gains, as [tokens].
///
/// It starts on the tokens that the classifier reads, in proportion to their gradients. For most models that
/// is the class token alone, as in the paper.
Value rollout(Value score, std::vector<Value> blocks, Value tokens) {
  blocks.push_back(tokens);
  const auto found = gradients(score, blocks);
  const Value start = found.back().value().abs().sum({0, 2});
  Value gained = 0.0F;
  for (std::size_t block = blocks.size() - 1; block-- > 0;) {
    const AttentionSite site(blocks[block]);
    const Value passed = site.weights(site.queries()) * site.weight_gradient(found[block].value());
    gained = gained + ((start + gained).reshape({-1, 1}) * passed.relu().mean({0})).sum({0});
  }
  return gained;
}

/// Selvaraju et al. (2017): the positive part of the channels' sum, each weighted by its mean gradient.
Value grad_cam(Value score, Value feature_map) {
  const Value gradient = gradients(score, {feature_map})[0].value();
  return (gradient.mean({2, 3}, true) * feature_map).sum({0, 1}).relu();
}

}  // namespace

/// Traces the model, and then all that an Explanation holds. The inputs are the pixels and a one-hot class.
class Inspection::Builder {
 public:
  Builder(Inspection& inspection, const Model& model) : inspection_(inspection) {
    const Value pixels = trace_.input(model.input_shape());
    if (inspection.classes_ == 0) {
      model.network().embed(pixels, nn::Pool::native);
    } else {
      const Value one_hot = trace_.input({1, inspection.classes_});
      score_ = (model.network()(pixels) * one_hot).sum({0, 1});
    }
  }

  void add_transformer(const nn::VitConfig& config, bool keep_attention) {
    Size& covered = inspection_.covered_;
    const Index rows = covered.height / config.patch_size;
    const Index columns = covered.width / config.patch_size;
    covered = {rows * config.patch_size, columns * config.patch_size};
    const Value tokens = values(Tapped::tokens).back();
    const auto patches = [&](Value x, int axis) {
      return x.slice(axis, config.patches.prefix(), x.size(axis));
    };
    add(&Explanation::patches, patches(tokens, 1).reshape({rows, columns, -1}));
    const Value before_norm = patches(values(Tapped::tokens).front(), 1);
    add(&Explanation::norms, before_norm.square().sum({2}).sqrt().reshape({rows, columns}));

    const std::vector<Value> blocks = values(Tapped::attention);
    const AttentionSite last(blocks.back());
    const bool has_class_token = config.patches.class_token;
    const Value asking = has_class_token ? last.queries().slice(1, 0, 1) : last.queries();
    const Value heads = patches(last.weights(asking).mean({1}), 1).reshape({-1, rows, columns});
    add(&Explanation::heads, heads);
    if (score_) {
      add_map("attention rollout", patches(rollout(*score_, blocks, tokens), 0).reshape({rows, columns}));
    } else {
      add_map(has_class_token ? "class-token attention" : "mean attention", heads.mean({0}));
    }
    if (keep_attention) add_attention(blocks);
  }

  void add_convolutional() {
    const std::vector<Value> maps = values(Tapped::feature_map);
    check(!maps.empty(),
          "only a Vision Transformer, or a network that pools a feature map, can be explained");
    const Value last = maps.back();
    add(&Explanation::patches, last.permute({0, 2, 3, 1}).select(0, 0));
    if (score_) {
      add_map("Grad-CAM", grad_cam(*score_, last));
    } else {
      add_map("feature norm", last.square().sum({0, 1}).sqrt());
    }
  }

  Graph finish() {
    for (const nn::Tap& gate : taps_.all(Tapped::gate)) {
      inspection_.gates_.push_back(gate.layer->path());
      outputs_.push_back(gate.value.reshape({-1}));
    }
    return trace_.finish(outputs_);
  }

 private:
  std::vector<Value> values(Tapped kind) const {
    std::vector<Value> found;
    for (const nn::Tap& each : taps_.all(kind)) found.push_back(each.value);
    return found;
  }

  void add(Tensor Explanation::* field, Value value) {
    inspection_.fields_.push_back(field);
    outputs_.push_back(value);
  }

  void add_map(const char* method, Value map) {
    inspection_.method_ = method;
    add(&Explanation::map, map);
  }

  void add_attention(std::vector<Value> blocks) {
    for (Value& block : blocks) {
      const AttentionSite site(block);
      const Value weights = site.weights(site.queries());
      block = weights.reshape({1, weights.size(0), weights.size(1), weights.size(2)});
    }
    add(&Explanation::attention, concat(blocks, 0));
  }

  Inspection& inspection_;
  Trace trace_;
  nn::TapRecorder taps_;
  /// The chosen class's logit.
  std::optional<Value> score_;
  std::vector<Value> outputs_;
};

Inspection::Inspection(const Model& model, bool keep_attention)
    : classes_(model.network().classes()), covered_(model.preprocessing().size) {
  Builder builder(*this, model);
  if (const auto* vit = dynamic_cast<const nn::VisionTransformer*>(&model.network())) {
    builder.add_transformer(vit->config(), keep_attention);
  } else {
    builder.add_convolutional();
  }
  // A ViT's few very long tokens make its attention sensitive: 16 bits move an element of ViT-B's arrays by
  // 5%.
  Options options = model.options();
  options.precision = 32;
  const auto store = select_backend(options);
  plan_ = std::make_shared<Plan>(optimize(builder.finish(), store->backend().fusions()), store);
}

Explanation Inspection::run(const Tensor& pixels, Index target) const {
  std::vector<const float*> inputs{pixels.data()};
  std::vector<float> one_hot(classes_);
  if (classes_ > 0) {
    one_hot[target] = 1;
    inputs.push_back(one_hot.data());
  }

  Explanation explanation{.method = method_};
  std::vector<float*> outputs;
  const auto next_output = [&] {
    const Graph& graph = plan_->graph();
    Tensor tensor = Tensor::uninitialized(graph[graph.outputs[outputs.size()]].shape);
    outputs.push_back(tensor.data());
    return tensor;
  };
  for (const auto field : fields_) explanation.*field = next_output();
  for (const std::string& layer : gates_) explanation.gates.push_back({layer, next_output()});
  plan_->run(inputs, outputs);
  return explanation;
}

}  // namespace foveal
