"""Stores PyTorch's explanations of the tiny checkpoints that make_checkpoints.py wrote, for tests/explain."""

import sys
from pathlib import Path
from typing import Any

import timm
import torch
import transformers as tf
from make_checkpoints import timm_cases, transformers_cases
from PIL import Image
from stored_outputs import write_outputs
from timm.layers import SEModule
from torch import Tensor, nn

CHECKPOINTS = Path(__file__).parents[1] / "fixtures" / "checkpoints"
TARGET = 1


def to_one(values: Tensor) -> Tensor:
    return (values - values.min()) / (values.max() - values.min())


def principal_components(patches: Tensor) -> Tensor:
    points = patches.flatten(0, 1).double()
    left, singular, _ = torch.linalg.svd(points - points.mean(0), full_matrices=False)
    coordinates = (left * singular)[:, :3]
    extremes = coordinates.gather(0, coordinates.abs().argmax(0, keepdim=True))
    components: Tensor = (coordinates * extremes.sign()).unflatten(0, patches.shape[:2])
    return components


def rollout(score: Tensor, attentions: tuple[Tensor, ...], tokens: Tensor) -> Tensor:
    """Chefer, Gur and Wolf's matrix of relevance, read from the tokens that the classifier reads."""
    *gradients, token_gradient = torch.autograd.grad(score, (*attentions, tokens))
    identity = torch.eye(tokens.shape[1], dtype=torch.float64)
    relevance = identity
    for weights, gradient in zip(attentions, gradients, strict=True):
        relevance = relevance + (weights * gradient)[0].clamp(min=0).mean(0).double() @ relevance
    return token_gradient[0].abs().sum(1).double() @ (relevance - identity)


def explain_transformer(model: Any, pixels: Tensor, target: int) -> dict[str, Tensor]:
    model.set_attn_implementation("eager")
    base = model.base_model
    seen = []
    hook = base.register_forward_hook(lambda module, inputs, output: seen.append(output))
    output = model(pixels, output_attentions=True)
    hook.remove()
    attentions, tokens = seen[0].attentions, seen[0].last_hidden_state
    rows, columns = (side // model.config.patch_size for side in pixels.shape[2:])

    def grid(values: Tensor) -> Tensor:
        patches: Tensor = values[..., -rows * columns :].unflatten(-1, (rows, columns))
        return patches

    has_class_token = tokens.shape[1] > rows * columns
    heads = grid(attentions[-1][0, :, 0] if has_class_token else attentions[-1][0].mean(1))
    found = {"attention": torch.cat(attentions), "heads": heads, "patches": grid(tokens[0].T).permute(1, 2, 0)}
    if "logits" in output:
        return {**found, "map": to_one(grid(rollout(output.logits[0, target], attentions, tokens)))}
    return {**found, "map": to_one(heads.mean(0)), "components": principal_components(found["patches"])}


def explain_resnet(model: Any, pixels: Tensor, target: int) -> dict[str, Tensor]:
    is_timm = isinstance(model, timm.models.ResNet)
    maps: list[Tensor] = []
    gates: list[Tensor] = []
    pool: nn.Module = model.global_pool if is_timm else model.base_model.pooler
    pool.register_forward_pre_hook(lambda module, inputs: maps.append(inputs[0]))
    for se in (module for module in model.modules() if isinstance(module, SEModule)):
        se.gate.register_forward_hook(lambda module, inputs, output: gates.append(output.flatten()))
    output = model(pixels)
    found = {"patches": maps[0][0].permute(1, 2, 0), **{f"gate{i}": gate for i, gate in enumerate(gates)}}
    if isinstance(model, tf.ResNetModel):
        norms = maps[0][0].norm(dim=0)
        return {**found, "map": to_one(norms), "components": principal_components(found["patches"])}
    (gradient,) = torch.autograd.grad((output if is_timm else output.logits)[0, target], maps[0])
    return {**found, "map": to_one((gradient.mean((2, 3), keepdim=True) * maps[0]).sum((0, 1)).relu())}


def main(folder: Path) -> None:
    cases = {**transformers_cases(), **timm_cases()}
    picture = Image.open(CHECKPOINTS / "picture.png")
    transformers = ["vit", "deit_teacher", "dinov2_registers", "dinov2_bare_swiglu", "siglip_tower"]
    outputs = {}
    for name in [*transformers, "resnet", "resnet_bare_basic", "timm_seresnet50"]:
        model = cases[name].load(CHECKPOINTS / name)
        explain = explain_transformer if name in transformers else explain_resnet
        found = explain(model, cases[name].pixels(model, picture), TARGET)
        outputs.update({f"{name}/{field}": values.detach() for field, values in found.items()})
    folder.mkdir(parents=True, exist_ok=True)
    write_outputs(folder / "outputs.txt", outputs)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
