"""Lists every architecture that timm registers, with what timm builds for it.

tests/checkpoint/families_test.cpp checks that Foveal either refuses each name or reads the same from it.
"""

import sys
from pathlib import Path
from typing import Any

import timm
import torch
from timm.models import get_pretrained_cfg
from torch import nn

# A model with any other kind of layer gets a description that nothing in Foveal can match.
KNOWN_LAYERS = """
    VisionTransformer VisionTransformerDistilled PatchEmbed Block Attention Mlp GluMlp LayerNorm LayerScale
    ResNet BasicBlock Bottleneck SEModule Sigmoid Conv2d BatchNorm2d MaxPool2d AvgPool2d AdaptiveAvgPool2d
    SelectAdaptivePool2d Flatten Linear Dropout Identity Sequential GELU QuickGELU SiLU ReLU
"""


def describe_vit(model: Any) -> str:
    block = model.blocks[0]
    pool = "norm_of_mean" if isinstance(model.fc_norm, nn.LayerNorm) else model.global_pool
    return (
        f"depth={len(model.blocks)} heads={block.attn.num_heads} eps={block.norm1.eps:g} "
        f"{type(block.mlp.act).__name__} {pool} prefix={model.num_prefix_tokens}"
    )


def describe_resnet(model: Any) -> str:
    depths = [len(getattr(model, f"layer{i}")) for i in range(1, 5)]
    averages = isinstance(model.layer2[0].downsample[0], nn.AvgPool2d)
    return f"depths={depths} groups={model.layer1[0].conv2.groups} average_shortcut={int(averages)}"


def describe(name: str) -> str:
    is_resnet = timm.models.is_model_in_modules(name, ["resnet"])
    if not is_resnet and not timm.models.is_model_in_modules(name, ["vision_transformer", "deit"]):
        return "0 other"
    side = get_pretrained_cfg(name).input_size[1]
    with torch.device("meta"):
        model = timm.create_model(name, num_classes=10, **({} if is_resnet else {"weight_init": "skip"}))
    if unknown := {type(layer).__name__ for layer in model.modules()} - set(KNOWN_LAYERS.split()):
        return f"{side} has {min(unknown)}"
    count = sum(parameter.numel() for parameter in model.parameters())
    return f"{side} parameters={count} {describe_resnet(model) if is_resnet else describe_vit(model)}"


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    lines = (f"{name} {describe(name)}\n" for name in timm.list_models())
    (folder / "timm_registry.txt").write_text("".join(lines))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
