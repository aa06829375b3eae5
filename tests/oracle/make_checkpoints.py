"""Has transformers and timm save tiny random checkpoints, and stores what they compute from them.

tests/checkpoint/families_test.cpp runs every folder that this writes.
"""

import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import timm
import torch
import transformers as tf
from PIL import Image
from stored_outputs import made_up, write_outputs
from timm.data import create_transform, resolve_data_config
from timm.models._hub import save_for_hf
from torch import Tensor, nn

# Each ViT learns positions for 4x4 patches of 4 pixels. The second size shrinks one axis and stretches the other.
SIZES = [(16, 16), (28, 12)]
RAGGED_SIZE = (10, 23)
RESNET_SIZES = [(64, 64), (37, 50)]


def randomise(model: nn.Module) -> None:
    """Defaults of zero and one would hide a bias, a norm, a statistic or a LayerScale in the wrong place."""
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if name.endswith("weight") and tensor.dim() > 1:
            tensor.normal_(0, tensor[0].numel() ** -0.5)
        elif name.endswith(("weight", "running_var", "gamma", "lambda1")):
            tensor.uniform_(0.5, 1.5)
        else:
            tensor.normal_(0, 0.3)


@dataclass
class TransformersCase:
    model: Any
    config: Any
    processor: Any
    dtype: torch.dtype = torch.float32
    save_options: dict[str, Any] = field(default_factory=dict)

    def sizes(self) -> list[tuple[int, int]]:
        return RESNET_SIZES if self.config.model_type == "resnet" else [*SIZES, RAGGED_SIZE]

    def save(self, folder: Path) -> None:
        model = self.model(self.config)
        randomise(model)
        model.to(self.dtype).save_pretrained(folder, **self.save_options)
        self.processor.save_pretrained(folder)

    def load(self, folder: Path) -> Any:
        return self.model.from_pretrained(folder, dtype=torch.float32).eval()

    def pixels(self, model: Any, picture: Image.Image) -> Tensor:
        pixels: Tensor = self.processor(picture, return_tensors="pt").pixel_values
        return pixels

    def run(self, model: Any, pixels: Tensor) -> dict[str, Tensor]:
        kind = self.config.model_type
        options = {} if kind.startswith(("resnet", "dinov2")) else {"interpolate_pos_encoding": True}
        tower = getattr(model, "vision_model", model.base_model)
        features = tower(pixels, **options)
        if kind in ("vit", "deit"):
            embedding = features.last_hidden_state[:, 0]
        elif features.pooler_output is None:
            embedding = features.last_hidden_state.mean(1)
        else:
            embedding = getattr(model, "visual_projection", nn.Flatten())(features.pooler_output)
        outputs = {"embedding": embedding}
        if kind == "dinov2_with_registers":
            outputs["mean"] = features.last_hidden_state[:, 1 + self.config.num_register_tokens :].mean(1)
        if "Classification" in self.model.__name__:
            outputs["logits"] = model(pixels, **options).logits
        return outputs


@dataclass
class TimmCase:
    architecture: str
    arguments: dict[str, Any]
    classes: int = 5
    dtype: torch.dtype = torch.float32
    # Passed when the model is built, but not saved.
    unsaved_arguments: dict[str, Any] = field(default_factory=dict)

    def is_resnet(self) -> bool:
        return "resne" in self.architecture

    def sizes(self) -> list[tuple[int, int]]:
        if self.unsaved_arguments:  # timm has resampled these positions once already, as it loaded them.
            return SIZES[:1]
        return RESNET_SIZES if self.is_resnet() else SIZES

    def save(self, folder: Path) -> None:
        overlay = {"input_size": (3, *self.sizes()[0])} if self.arguments else {}
        model = timm.create_model(
            self.architecture,
            num_classes=self.classes,
            pretrained_cfg_overlay=overlay,
            **self.arguments,
            **self.unsaved_arguments,
        )
        randomise(model)
        save_for_hf(model.to(self.dtype), str(folder), model_args=self.arguments, safe_serialization=True)

    def load(self, folder: Path) -> Any:
        options = {} if self.is_resnet() else {"dynamic_img_size": True}
        return timm.create_model(f"local-dir:{folder}", pretrained=True, **options).eval()

    def pixels(self, model: Any, picture: Image.Image) -> Tensor:
        pixels: Tensor = create_transform(**resolve_data_config(model=model))(picture)
        return pixels[None]

    def run(self, model: Any, pixels: Tensor) -> dict[str, Tensor]:
        outputs = {"embedding": model.forward_head(model.forward_features(pixels), pre_logits=True)}
        return {**outputs, "logits": model(pixels)} if self.classes else outputs


def transformers_cases() -> dict[str, TransformersCase]:
    case = TransformersCase
    square, short = {"height": 16, "width": 16}, {"shortest_edge": 19}
    vit = tf.ViTImageProcessorPil(size=square)
    deit = tf.DeiTImageProcessorPil(size={"height": 19, "width": 19}, crop_size=square)
    bit = tf.BitImageProcessorPil(size=short, crop_size=square)
    clip = tf.CLIPImageProcessorPil(size=short, crop_size=square)
    siglip = tf.SiglipImageProcessorPil(size=square)
    convnext = tf.ConvNextImageProcessorPil(size={"shortest_edge": 40})

    body: dict[str, Any] = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3}
    dino: dict[str, Any] = dict(body, image_size=16, patch_size=4)
    tower: dict[str, Any] = dict(dino, intermediate_size=20)
    text = dict(body, num_hidden_layers=1, intermediate_size=4, vocab_size=4, max_position_embeddings=2)
    both: dict[str, Any] = {
        "vision_config": tower,
        "text_config": dict(text, bos_token_id=0, eos_token_id=1, pad_token_id=2),
    }
    labels: dict[str, Any] = {"id2label": {i: f"kind {i}" for i in range(12)}}
    resnet: dict[str, Any] = {"embedding_size": 8, "hidden_sizes": [8, 20, 24], "depths": [1, 2, 1]}
    one_head = {**tower, "num_attention_heads": 1, "problem_type": "multi_label_classification"}
    strides: dict[str, Any] = {
        "downsample_in_bottleneck": True,
        "downsample_in_first_stage": True,
        "hidden_act": "silu",
    }
    return {
        "vit": case(tf.ViTForImageClassification, tf.ViTConfig(**tower, **labels), vit),
        "vit_bare_f16": case(tf.ViTModel, tf.ViTConfig(**tower, qkv_bias=False), vit, torch.float16),
        "vit_v5_sharded_bf16": case(
            tf.ViTForImageClassification,
            tf.ViTConfig(**one_head),
            vit,
            torch.bfloat16,
            {"save_original_format": False, "max_shard_size": 4000},
        ),
        "deit": case(tf.DeiTForImageClassification, tf.DeiTConfig(**tower, num_labels=3), deit),
        "deit_bare": case(tf.DeiTModel, tf.DeiTConfig(**tower), deit, save_options={"save_original_format": False}),
        "deit_teacher": case(tf.DeiTForImageClassificationWithTeacher, tf.DeiTConfig(**tower, num_labels=3), deit),
        "dinov2": case(tf.Dinov2ForImageClassification, tf.Dinov2Config(**dino, mlp_ratio=2, num_labels=3), bit),
        "dinov2_bare_swiglu": case(tf.Dinov2Model, tf.Dinov2Config(**dino, mlp_ratio=5, use_swiglu_ffn=True), bit),
        "dinov2_registers": case(
            tf.Dinov2WithRegistersForImageClassification, tf.Dinov2WithRegistersConfig(**dino, mlp_ratio=1), bit
        ),
        "dinov2_registers_bare": case(
            tf.Dinov2WithRegistersModel,
            tf.Dinov2WithRegistersConfig(**dino, mlp_ratio=1, num_register_tokens=2, use_swiglu_ffn=True),
            bit,
        ),
        "clip": case(tf.CLIPModel, tf.CLIPConfig(**both, projection_dim=7), clip),
        "clip_tower": case(tf.CLIPVisionModel, tf.CLIPVisionConfig(**tower), clip),
        "clip_projected": case(tf.CLIPVisionModelWithProjection, tf.CLIPVisionConfig(**tower, projection_dim=7), clip),
        "clip_classifier": case(tf.CLIPForImageClassification, tf.CLIPConfig(**both, num_labels=3), clip),
        "siglip": case(tf.SiglipModel, tf.SiglipConfig(**both), siglip),
        "siglip_tower": case(tf.SiglipVisionModel, tf.SiglipVisionConfig(**tower, vision_use_head=False), siglip),
        "siglip_classifier": case(tf.SiglipForImageClassification, tf.SiglipConfig(**both, num_labels=3), siglip),
        "resnet": case(tf.ResNetForImageClassification, tf.ResNetConfig(**resnet, num_labels=3), convnext),
        "resnet_bare_basic": case(
            tf.ResNetModel, tf.ResNetConfig(**resnet, layer_type="basic"), convnext, torch.float16
        ),
        "resnet_strides": case(tf.ResNetForImageClassification, tf.ResNetConfig(**resnet, **strides), convnext),
    }


def timm_cases() -> dict[str, TimmCase]:
    vit = {"patch_size": 4, "embed_dim": 12, "depth": 2, "num_heads": 3, "mlp_ratio": 1.7}
    resnet = {"layers": [1, 2, 1, 1], "channels": [4, 6, 8, 8]}
    deep = dict(resnet, stem_width=8)
    grouped = {"cardinality": 3, "base_width": 24}
    half = torch.float16
    return {
        "timm_vit": TimmCase("vit_tiny_patch16_224", vit),
        "timm_vit_average": TimmCase("vit_tiny_patch16_224", dict(vit, global_pool="avg")),
        "timm_vit_average_after_norm": TimmCase("vit_tiny_patch16_224", dict(vit, global_pool="avg", fc_norm=False)),
        "timm_vit_other_positions": TimmCase("vit_tiny_patch16_224", vit, unsaved_arguments={"img_size": 24}),
        "timm_vit_registers_gap": TimmCase("vit_little_patch16_reg4_gap_256", vit),
        "timm_deit_distilled": TimmCase("deit_tiny_distilled_patch16_224", vit),
        "timm_deit3": TimmCase("deit3_small_patch16_224", vit),
        "timm_dinov2": TimmCase("vit_small_patch14_dinov2", vit, classes=0),
        "timm_dinov2_registers_swiglu": TimmCase("vit_giant_patch14_reg4_dinov2", vit, classes=0),
        "timm_clip": TimmCase("vit_base_patch32_clip_224", vit),
        "timm_clip_quickgelu": TimmCase("vit_base_patch32_clip_quickgelu_224", vit),
        "timm_resnet18": TimmCase("resnet18", resnet, classes=0, dtype=half),
        "timm_resnet50d": TimmCase("resnet50d", deep, dtype=half),
        "timm_resnext50": TimmCase("resnext50_32x4d", resnet | grouped, dtype=half),
        "timm_seresnet50": TimmCase("seresnet50", dict(resnet, channels=[4, 6, 8, 48], base_width=16), dtype=half),
        "timm_seresnext26t": TimmCase("seresnext26t_32x4d", deep | grouped, dtype=half),
    }


def main(root: Path) -> None:
    torch.set_grad_enabled(False)
    root.mkdir(parents=True, exist_ok=True)
    coarse = Image.fromarray((made_up("picture", 7, 9, 3) * 128 + 128).byte().numpy())
    picture = coarse.resize((61, 47), Image.Resampling.BICUBIC)
    picture.save(root / "picture.png")

    outputs = {}
    cases: dict[str, TransformersCase | TimmCase] = {**transformers_cases(), **timm_cases()}
    for name, case in cases.items():
        folder = root / name
        shutil.rmtree(folder, ignore_errors=True)
        case.save(folder)
        model = case.load(folder)
        inputs = {f"{h}x{w}": made_up("input", 2, 3, h, w).float() for h, w in case.sizes()}
        inputs["picture"] = case.pixels(model, picture)
        for source, pixels in inputs.items():
            outputs.update({f"{name}/{source}/{kind}": y for kind, y in case.run(model, pixels).items()})
    write_outputs(root / "outputs.txt", outputs)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
