"""Checks the accuracy contracts on real weights, which have outliers that random ones lack.

    python -m gpu.pretrained export dinov2_small|resnet50 FILE    on a machine with timm and transformers
    python -m gpu.pretrained check FILE PHOTOS                    on the GPU, with Pillow

Weights are rounded to float16 to keep the file small, and both sides then run the rounded ones.
"""

import re
import sys
from pathlib import Path

import torch

from .models import MODELS

State = dict[str, torch.Tensor]


def renamed(state: State, rules: dict[str, str]) -> State:
    for pattern, replacement in rules.items():
        state = {re.sub(pattern, replacement, key): value for key, value in state.items()}
    return state


def dinov2_small() -> State:
    import transformers

    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    state = {key: value for key, value in model.state_dict().items() if "mask_token" not in key}
    positions = model.embeddings.interpolate_pos_encoding(torch.empty(1, 257, 384), 224, 224)
    state["embeddings.position_embeddings"] = positions
    state = renamed(
        state,
        {
            r"^embeddings\.": "",
            "position_embeddings": "pos_embed",
            r"patch_embeddings\.projection": "patch_embed.proj",
            r"encoder\.layer": "blocks",
            r"attention\.(output\.dense|o_proj)": "attn.proj",
            r"attention\.(?:attention\.)?([qkv])\w+": r"attn.<\1>",
            r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
            "^layernorm": "norm",
        },
    )
    for key in [key for key in state if "<q>" in key]:
        parts = [state.pop(key.replace("<q>", f"<{part}>")) for part in "qkv"]
        state[key.replace("<q>", "qkv")] = torch.cat(parts)
    return state


def resnet50() -> State:
    import timm

    rules = {r"^(conv|bn)1": r"stem.0.\1", "^fc": "head", r"downsample\.0": "shortcut.conv"}
    rules[r"downsample\.1"] = "shortcut.bn"
    rules |= {rf"^layer{n + 1}": f"stages.{n}" for n in range(4)}
    rules |= {rf"(conv|bn){n + 1}": rf"branch.{n}.\1" for n in range(3)}
    return renamed(timm.create_model("resnet50.a1_in1k", pretrained=True).state_dict(), rules)


def export(name: str, file: str) -> None:
    model = MODELS[name]()
    model.load_state_dict({"dinov2_small": dinov2_small, "resnet50": resnet50}[name]())
    # BatchNorm's statistics can lie outside float16's range.
    state = {key: value.half() if value.dim() > 1 else value for key, value in model.state_dict().items()}
    torch.save((name, state), file)


def read_photo(path: Path) -> torch.Tensor:
    from PIL import Image

    data = bytearray(Image.open(path).convert("RGB").resize((224, 224)).tobytes())
    pixels = torch.frombuffer(data, dtype=torch.uint8).view(224, 224, 3) / 255
    return ((pixels - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])).permute(2, 0, 1)


def check(file: str, photos: str) -> None:
    from .accuracy import meets_contracts

    name, state = torch.load(file)
    model = MODELS[name]().eval()
    model.load_state_dict(state)
    pixels = torch.stack([read_photo(path) for path in sorted(Path(photos).rglob("*.*"))]).contiguous()
    sys.exit(not meets_contracts(name, model, pixels, trained_head=name == "resnet50"))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["export", name, file]:
            export(name, file)
        case ["check", file, photos]:
            check(file, photos)
        case _:
            sys.exit(__doc__)
