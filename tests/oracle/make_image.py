"""Stores what Pillow, transformers and timm make of small pictures: make_image.py tests/fixtures/image"""

import json
import struct
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import skimage.data
import transformers
from PIL import ExifTags, Image, ImageOps
from timm.data.config import resolve_data_config
from timm.data.transforms_factory import create_transform

Pipeline = dict[str, Any]
Floats = npt.NDArray[np.float32]

IMPLIED_PROCESSORS = {"vit": "ViT", "dinov2": "Bit", "resnet": "ConvNext"}


def pipelines(side: int) -> list[Pipeline]:
    """Every kind of pipeline, for results of about `side` pixels."""
    larger = side * 8 // 7
    statistics = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    rectangle = {"height": side, "width": side - 5}
    named: list[tuple[str, dict[str, Any]]] = [
        ("ViTImageProcessorFast", {"size": rectangle, "resample": 0, "do_normalize": False}),
        ("ViTImageProcessor", {"size": [side - 3, side], "resample": 1, "do_rescale": False}),
        ("DeiTImageProcessor", {"size": side + 3, "crop_size": side}),
        ("DeiTImageProcessor", {"size": side - 3, "crop_size": side}),
        ("BitImageProcessor", {"size": {"shortest_edge": larger}, "crop_size": rectangle, **statistics}),
        ("CLIPImageProcessor", {"size": side, "crop_size": side, "image_mean": 0.25}),
        ("SiglipImageProcessor", {"size": rectangle, "rescale_factor": 1 / 127.5}),
        ("ConvNextImageProcessor", {"size": {"shortest_edge": side}, "crop_pct": 0.95}),
    ]
    result: list[Pipeline] = [
        {"library": "transformers", "config": {"image_processor_type": name, **config}} for name, config in named
    ]
    legacy = {"feature_extractor_type": "ConvNextFeatureExtractor", "size": side, "resample": 2}
    result.append({"library": "transformers", "config": legacy})
    for model_type, config in [("vit", {"size": side}), ("dinov2", {"size": larger, "crop_size": side})]:
        result.append({"library": "transformers", "model_type": model_type, "config": config})

    square, wide = [3, side, side], [3, side - 5, side]
    timm_configs: list[dict[str, Any]] = [
        {"input_size": square},
        {"input_size": square, "crop_pct": 0.95, "interpolation": "bilinear"},
        {"input_size": square, "crop_pct": 1.15},
        {"input_size": wide, "crop_pct": 0.9},
        {"input_size": wide, "crop_pct": 0.85, "crop_mode": "squash", "interpolation": "lanczos"},
        {"input_size": square, "crop_pct": 0.9, "crop_mode": "border", "mean": [0.5, 0.3, 0.1]},
        {"input_size": [1, side, side], "mean": [0.4], "std": [0.3]},
    ]
    return result + [{"library": "timm", "config": config} for config in timm_configs]


def oracle(pipeline: Pipeline) -> Callable[[Image.Image], Floats]:
    """The library's own code for the pipeline."""
    config = dict(pipeline["config"])
    if pipeline["library"] == "timm":
        transform = create_transform(**resolve_data_config(pretrained_cfg=config))
        mode = "L" if config["input_size"][0] == 1 else "RGB"
        return lambda picture: np.asarray(transform(picture.convert(mode)))
    name = config.pop("image_processor_type", None) or config.pop("feature_extractor_type", None)
    name = name or IMPLIED_PROCESSORS[pipeline["model_type"]]
    family = name.split("ImageProcessor")[0].split("FeatureExtractor")[0]
    processor = getattr(transformers, f"{family}ImageProcessorPil")(**config)

    def run(picture: Image.Image) -> Floats:
        return np.asarray(processor(picture.convert("RGB"))["pixel_values"][0], np.float32)

    return run


def upright(path: Path) -> Image.Image:
    """The file as Foveal promises to read it."""
    picture = ImageOps.exif_transpose(Image.open(path))
    if picture.mode.startswith("I"):
        return Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if not picture.has_transparency_data:
        return picture.convert("RGB")
    picture = picture.convert("RGBA")
    white = Image.new("RGB", picture.size, "white")
    white.paste(picture, mask=picture)
    return white


def photo(width: int, height: int) -> Image.Image:
    return Image.fromarray(skimage.data.chelsea()).resize((width, height))


def save_turned(picture: Image.Image, path: Path, orientation: int) -> None:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    picture.save(path, exif=exif)


def save_formats(folder: Path) -> None:
    rgb = photo(45, 37)
    rgba = rgb.copy()
    rgba.putalpha(Image.linear_gradient("L").resize(rgb.size))
    inks = Image.merge("CMYK", (*rgb.split(), rgb.convert("L").rotate(180)))
    deep = Image.fromarray(np.asarray(rgb.convert("L")).astype(np.uint16) * 256 + 77)
    pictures = {
        **{f"rgb.{suffix}": rgb for suffix in ["jpg", "png", "gif", "tif", "bmp", "webp", "ppm", "jp2"]},
        "grey.jpg": rgb.convert("L"),
        "bilevel.png": rgb.convert("1"),
        "palette.png": rgb.quantize(16),
        "cmyk.jpg": inks,
        "cmyk.tif": inks,
        "deep.png": deep,
        "deep.tif": deep,
        "alpha.png": rgba,
        "alpha.webp": rgba,
        "grey-alpha.png": rgba.convert("LA"),
        "palette-alpha.png": rgba.quantize(32),
        "dot.png": photo(1, 1),
    }
    for name, picture in pictures.items():
        picture.save(folder / name)
    rgb.save(folder / "progressive.jpg", progressive=True, subsampling=1)
    rgb.save(folder / "really-bmp.JPG", "BMP")
    for orientation in range(2, 9):
        save_turned(rgb, folder / f"turned-{orientation}.jpg", orientation)
    for suffix in ["png", "webp", "tif"]:
        save_turned(rgb, folder / f"turned-6.{suffix}", 6)


def save_refused(folder: Path) -> None:
    photo(8, 8).convert("F").save(folder / "float.tif")
    photo(8, 8).save(folder / "huge.png")
    data = (folder / "huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 20000, 20000) + data[24:29]
    (folder / "huge.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


def checksum(picture: Image.Image) -> int:
    return zlib.adler32(picture.tobytes())


def noise(height: int, width: int, channels: int) -> Image.Image:
    """The samples of noise() in tests/image/pipeline_test.cpp."""
    index = np.arange(height * width * channels, dtype=np.uint32)
    samples = ((index * index * np.uint32(2654435761)) >> 24).astype(np.uint8)
    return Image.frombytes("L" if channels == 1 else "RGB", (width, height), samples.tobytes())


def resampling_cases() -> list[list[int]]:
    """Channels, filter, height and width before and after, the crop's top, bottom, left and right, checksum."""
    random = np.random.default_rng(0)
    sizes = [
        (1, 1, 9, 7),
        (40, 1, 3, 5),
        (2, 900, 4, 3),
        (64, 64, 64, 31),
        (375, 500, 256, 341),
        (8, 8, 4, 4),
    ]
    cases = []
    for height, width, rows, columns in sizes + random.integers(2, 130, (14, 4)).tolist():
        for kind in range(4):
            channels = int(random.choice([1, 3]))
            top, left = int(random.integers(rows // 2)), int(random.integers(columns // 2))
            bottom, right = rows - top // 2, columns - left // 3
            result = noise(height, width, channels).resize((columns, rows), kind).crop((left, top, right, bottom))
            cases.append([channels, kind, height, width, rows, columns, top, bottom, left, right, checksum(result)])
    return cases


def main(out: Path) -> None:
    for name in ["formats", "refused", "shapes"]:
        (out / name).mkdir(parents=True, exist_ok=True)
    save_formats(out / "formats")
    save_refused(out / "refused")
    decoded = {path.name: upright(path).convert("RGB") for path in sorted((out / "formats").iterdir())}

    photo(83, 50).save(out / "shapes/wide.jpg")
    photo(9, 14).convert("L").save(out / "shapes/small-grey.png")
    save_turned(photo(71, 40), out / "shapes/turned.jpg", 6)
    save_turned(photo(420, 3), out / "shapes/very-tall.jpg", 7)
    shapes = sorted((out / "shapes").iterdir())
    tensors = []
    for pipeline in pipelines(16):
        # timm cannot fit a sliver within a border: its short edge rounds to nothing.
        files = [p for p in shapes if p.stem != "very-tall" or pipeline["config"].get("crop_mode") != "border"]
        run = oracle(pipeline)
        tensors.append(({**pipeline, "files": [p.name for p in files]}, [run(upright(p)) for p in files]))

    expected = {
        "decoded": {name: [p.height, p.width, checksum(p)] for name, p in decoded.items()},
        "resampling": resampling_cases(),
        "pipelines": [pipeline for pipeline, _ in tensors],
    }
    (out / "expected.json").write_text(json.dumps(expected) + "\n")
    (out / "tensors.f32").write_bytes(b"".join(t.tobytes() for _, results in tensors for t in results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
