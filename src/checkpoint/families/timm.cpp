#include "checkpoint/families/timm.h"

namespace foveal {

TimmConfig::TimmConfig(const Config& config)
    : architecture(config.get<std::string>("architecture")),
      pretrained(config.get("pretrained_cfg", config)),  // Files from before timm 0.8 are flat.
      arguments(config.section("model_args")) {
  const auto input = pretrained.get<Shape>("input_size", {3, 224, 224});
  check(input.size() == 3, R"(expected "input_size" to be [channels, height, width], got {})",
        to_string(input));
  channels = arguments.get("in_chans", input[0]);
  image_size = {input[1], input[2]};
  for (const Config* source : {&std::as_const(pretrained), &config, &std::as_const(arguments)}) {
    source->update("num_classes", classes);
  }
}

void TimmConfig::refuse_other_arguments() const {
  arguments.refuse_other_keys({"drop_rate", "drop_path_rate", "drop_block_rate", "attn_drop_rate",
                               "proj_drop_rate", "pos_drop_rate", "patch_drop_rate", "weight_init",
                               "fix_init", "zero_init_last"});
}

}  // namespace foveal
