// transformers' ViT, DeiT and DINOv2, and its CLIP and SigLIP vision towers.

#include "checkpoint/families/family.h"
#include "checkpoint/labels.h"
#include "core/arithmetic.h"
#include "foveal/nn/vision_transformer.h"

namespace foveal {
namespace {

using nn::Readout;
using nn::VitConfig;

/// Reads the keys that all these families share. `vit` holds the family's own defaults.
VitConfig read_encoder(const Config& config, VitConfig vit) {
  vit.image_size = config.get<nn::Extent>("image_size", 224);
  const auto patch = config.get<nn::Extent>("patch_size", vit.patch_size);
  check(patch.height == patch.width, "expected square patches, got {}x{}", patch.height, patch.width);
  vit.patch_size = patch.height;
  vit.dim = config.get<Index>("hidden_size", 768);
  vit.depth = config.get<Index>("num_hidden_layers", 12);
  vit.heads = config.get<Index>("num_attention_heads", 12);
  vit.head_dim = config.has("head_dim") ? config.get<Index>("head_dim") : head_width(vit.dim, vit.heads);
  vit.mlp_dim = config.get<Index>("intermediate_size", 3072);
  vit.block.attention.always_project = true;
  config.update("num_channels", vit.channels);
  config.update("hidden_dropout_prob", vit.dropout);
  config.update("layer_norm_eps", vit.block.norm_eps);
  config.update("qkv_bias", vit.block.attention.qkv_bias);
  update_activation(config, "hidden_act", vit.block.mlp.activation);
  return vit;
}

Adapted finish(VitConfig vit, TensorNames names, const Config& config, const StoredTensors& tensors,
               const std::string& head = "classifier") {
  if (tensors.contains(head + ".weight")) vit.classes = transformers_class_count(config);
  names.add("", "", {{"head", {head}}});
  return {std::make_shared<nn::VisionTransformer>(vit), std::move(names)};
}

/// The names that ViT, DeiT and DINOv2 share.
TensorNames vit_style_names(const std::string& prefix) {
  TensorNames names;
  names.add("", prefix,
            {{"patch_embed.proj", {"embeddings.patch_embeddings.projection"}},
             {"cls_token", {"embeddings.cls_token"}},
             {"dist_token", {"embeddings.distillation_token"}},
             {"reg_token", {"embeddings.register_tokens"}},
             {"pos_embed", {"embeddings.position_embeddings"}},
             {"norm", {"layernorm"}}});
  names.add("blocks.#.", prefix + "encoder.layer.#.attention.",
            {{"attn.qkv", {"attention.query", "attention.key", "attention.value"}},
             {"attn.proj", {"output.dense"}}});
  names.ignore({prefix + "embeddings.mask_token"});
  return names;
}

TensorNames vit_names(const std::string& prefix) {
  TensorNames names = vit_style_names(prefix);
  const std::vector<NameRule> norms = {{"norm1", {"layernorm_before"}}, {"norm2", {"layernorm_after"}}};
  names.add("blocks.#.", prefix + "encoder.layer.#.", norms);
  names.add("blocks.#.", prefix + "encoder.layer.#.",
            {{"mlp.fc1", {"intermediate.dense"}}, {"mlp.fc2", {"output.dense"}}});
  // Version 5's names, which it writes when save_original_format is off.
  names.add("blocks.#.", prefix + "layers.#.", norms);
  names.add("blocks.#.", prefix + "layers.#.",
            {{"attn.qkv", {"attention.q_proj", "attention.k_proj", "attention.v_proj"}},
             {"attn.proj", {"attention.o_proj"}},
             {"mlp"}});
  names.ignore({prefix + "pooler.dense.*", "decoder.0.*"});  // The decoder is for masked image modelling.
  return names;
}

Adapted adapt_vit(const Config& config, const StoredTensors& tensors) {
  const VitConfig vit = read_encoder(config, {.patch_size = 16, .block = {.norm_eps = 1e-12F}});
  return finish(vit, vit_names(prefix_if_used(tensors, "vit.")), config, tensors);
}

Adapted adapt_deit(const Config& config, const StoredTensors& tensors) {
  VitConfig vit = read_encoder(config, {.patch_size = 16, .block = {.norm_eps = 1e-12F}});
  vit.patches.distillation_token = true;
  TensorNames names = vit_names(prefix_if_used(tensors, "deit."));
  if (!tensors.contains("cls_classifier.weight")) return finish(vit, names, config, tensors);
  vit.classifier = Readout::distilled;
  names.add("", "", {{"head_dist", {"distillation_classifier"}}});
  return finish(vit, names, config, tensors, "cls_classifier");
}

Adapted adapt_any_dinov2(VitConfig vit, const Config& config, const StoredTensors& tensors) {
  vit.block.norm_eps = 1e-6F;
  vit = read_encoder(config, vit);
  vit.mlp_dim = scale_width(vit.dim, config.get("mlp_ratio", 4.0));
  vit.block.layer_scale = config.get("layerscale_value", 1.0F);
  vit.classifier = Readout::cls_and_mean;

  const std::string prefix = prefix_if_used(tensors, config.get<std::string>("model_type") + '.');
  const std::string block = prefix + "encoder.layer.#.";
  TensorNames names = vit_style_names(prefix);
  names.add("blocks.#.", block,
            {{"norm1"},
             {"norm2"},
             {"ls1.gamma", {"layer_scale1.lambda1"}},
             {"ls2.gamma", {"layer_scale2.lambda1"}}});
  if (config.get("use_swiglu_ffn", false)) {
    vit.mlp_dim = round_up(vit.mlp_dim * 2 / 3, 8);
    vit.block.mlp = {.activation = Function::silu, .gated = true};
    names.add("blocks.#.", block, {{"mlp.fc1", {"mlp.weights_in"}}, {"mlp.fc2", {"mlp.weights_out"}}});
  } else {
    names.add("blocks.#.", block, {{"mlp"}});
  }
  return finish(vit, names, config, tensors);
}

Adapted adapt_dinov2(const Config& config, const StoredTensors& tensors) {
  return adapt_any_dinov2({.patch_size = 14}, config, tensors);
}

Adapted adapt_dinov2_with_registers(const Config& config, const StoredTensors& tensors) {
  const nn::PatchOptions patches{.registers = config.get<Index>("num_register_tokens", 4),
                                 .positions = nn::Positions::all_but_registers,
                                 .resampling = nn::Resampling::antialiased_bicubic};
  Adapted adapted = adapt_any_dinov2({.patch_size = 16, .patches = patches}, config, tensors);
  if (patches.registers == 0) adapted.names.ignore({"*embeddings.register_tokens"});
  return adapted;
}

/// The vision tower's settings, whether it was saved alone or beside a text tower.
Config tower_config(const Config& config) {
  if (config.get<std::string>("model_type").ends_with("_vision_model")) return config;
  return config.section(config.has("vision_config_dict") ? "vision_config_dict" : "vision_config");
}

/// The names that CLIP and SigLIP share.
TensorNames tower_names(const std::string& prefix) {
  TensorNames names;
  names.add("", prefix,
            {{"patch_embed.proj", {"embeddings.patch_embedding"}},
             {"pos_embed", {"embeddings.position_embedding.weight"}, Layout::unbatched},
             {"norm", {"post_layernorm"}}});
  names.add("blocks.#.", prefix + "encoder.layers.#.",
            {{"norm1", {"layer_norm1"}},
             {"attn.qkv", {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"}},
             {"attn.proj", {"self_attn.out_proj"}},
             {"norm2", {"layer_norm2"}},
             {"mlp"}});
  names.ignore(
      {prefix + "embeddings.position_ids", "text_model.*", "text_projection.*", "logit_scale", "logit_bias"});
  return names;
}

Adapted adapt_clip(const Config& config, const StoredTensors& tensors) {
  VitConfig vit = read_encoder(tower_config(config), {.patch_size = 32,
                                                      .patches = {.bias = false},
                                                      .block = {.mlp = {.activation = Function::quick_gelu}},
                                                      .pre_norm = true,
                                                      .classifier = Readout::raw_mean});
  if (tensors.contains("visual_projection.weight")) {
    vit.projection_dim = config.get<Index>("projection_dim", 512);
  }
  const std::string prefix = prefix_if_used(tensors, "vision_model.");
  TensorNames names = tower_names(prefix);
  names.add("", prefix,
            {{"cls_token", {"embeddings.class_embedding"}, Layout::flat}, {"norm_pre", {"pre_layrnorm"}}});
  names.add("", "", {{"projection", {"visual_projection"}}});
  return finish(vit, names, config, tensors);
}

Adapted adapt_siglip(const Config& config, const StoredTensors& tensors) {
  const Config tower = tower_config(config);
  const VitConfig vit = read_encoder(
      tower, {.patch_size = 16,
              .patches = {.class_token = false},
              .block = {.norm_eps = 1e-6F, .mlp = {.activation = Function::gelu_tanh}},
              .embedding = tower.get("vision_use_head", true) ? Readout::attention : Readout::mean,
              .classifier = Readout::mean});
  const std::string prefix = prefix_if_used(tensors, "vision_model.");
  TensorNames names = tower_names(prefix);
  names.add("attn_pool.", prefix + "head.",
            {{"probe"},
             {"qkv.weight", {"attention.in_proj_weight"}},
             {"qkv.bias", {"attention.in_proj_bias"}},
             {"proj", {"attention.out_proj"}},
             {"norm", {"layernorm"}},
             {"mlp"}});
  return finish(vit, names, config, tensors);
}

}  // namespace

Adapter find_transformers_vit(std::string_view model_type) {
  if (model_type == "vit") return adapt_vit;
  if (model_type == "deit") return adapt_deit;
  if (model_type == "dinov2") return adapt_dinov2;
  if (model_type == "dinov2_with_registers") return adapt_dinov2_with_registers;
  if (model_type == "clip" || model_type == "clip_vision_model") return adapt_clip;
  if (model_type == "siglip" || model_type == "siglip_vision_model") return adapt_siglip;
  return nullptr;
}

}  // namespace foveal
