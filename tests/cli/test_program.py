"""The command line itself, and the commands that read no images."""

import json
import re
from pathlib import Path

import pytest
from support import CLASSIFIER, EMBEDDER, PHOTO, RESNET, foveal


def bench(*arguments):
    return json.loads(foveal("bench", "--seconds", 0, "--format", "json", *arguments).stdout)


def info(*arguments):
    head, _, layers = foveal("info", *arguments).stdout.partition("\n\n")
    return dict(re.split("  +", line, maxsplit=1) for line in head.splitlines()), layers


@pytest.mark.parametrize("words", [[], ["predict"], ["embed"], ["eval"], ["info"], ["bench"]])
def test_help_has_examples(words):
    assert " ".join(["Examples:\n  foveal", *words]) in foveal(*words, "--help").stdout


def test_version():
    assert re.fullmatch(r"foveal \d+\.\d+\.\d+\n", foveal("--version").stdout)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "predict"),
        ("classify a.jpg", 'no command "classify"'),
        ("predict", "PATH"),
        ("predict a.jpg --colour", "--colour"),
        ("predict a.jpg --top 0", "--top"),
        ("predict a.jpg --top 2.5", "--top"),
        ("predict a.jpg --format json", "table|jsonl|csv"),
        ("predict a.jpg --precision 4", "--precision"),
        ("predict a.jpg --threads 0", "--threads"),
        ("predict a.jpg --device tpu", "cpu|cuda"),
        ("predict a.jpg --image-size 224x", "--image-size"),
        ("embed a.jpg", "--output"),
        ("embed -o a.jpg b.jpg", ".npy"),
        ("eval data", "--model"),
        ("eval -m a data more", "more"),
        ("info a b", ": b"),
        ("eval -m a b --compare --report c", "--report"),
        ("bench", "--config"),
        ("bench -m a --config b", "--config"),
        ("bench -m a --seconds nan", "--seconds"),
    ],
)
def test_a_wrong_command_line_exits_with_2(line, cause):
    result = foveal(*line.split(), status=2)
    assert cause in result.stderr
    assert result.stdout == ""


def test_the_last_of_a_repeated_option_counts():
    assert info("--threads", 2, "--threads", 3)[0]["Precision 16"].endswith("3 threads")


def test_default_models():
    assert "google/vit-base-patch16-224" in foveal("predict", PHOTO, status=1).stderr
    assert "facebook/dinov2-small" in foveal("embed", PHOTO, "-o", "x.npy", status=1).stderr


def test_info_describes_the_machine():
    fields, _ = info("--threads", 3)
    assert "baseline" in fields["Instruction sets"]
    assert fields["Precision 32"].endswith("3 threads")


def test_info_shows_equal_blocks_once():
    config = json.loads((CLASSIFIER / "config.json").read_text())
    depth = config["num_hidden_layers"]
    fields, layers = info(CLASSIFIER)
    assert fields["Shapes"].endswith(f" to [1, {len(config['id2label'])}]")
    assert f"blocks.0-{depth - 1} (each of {depth})" in layers
    assert layers.count("EncoderBlock") == 1


def test_info_on_a_model_without_a_head_at_another_size():
    fields, _ = info(EMBEDDER, "--image-size", "56x84")
    assert fields["Classes"].startswith("none")
    assert fields["Shapes"].startswith("[1, 3, 56, 84]")


@pytest.mark.parametrize("model", [CLASSIFIER, EMBEDDER], ids=["classifier", "embedder"])
def test_bench(model):
    result = bench("-m", model, "--batch", 3, "--precision", 32, "--threads", 2)
    assert (result["batch"], result["precision"], result["threads"], result["runs"]) == (3, 32, 2, 3)
    assert result["ms_per_image"] * result["images_per_second"] == pytest.approx(1000, rel=1e-4)
    assert "ms per image" in foveal("bench", "-m", model, "--seconds", 0).stdout


@pytest.mark.parametrize(("batch", "threads"), [(1, 1), (3, 2), (2, 4)])
def test_the_profile_accounts_for_the_models_arithmetic(batch, threads):
    sizes = {"image_size": 16, "patch_size": 4, "dim": 24, "depth": 3, "heads": 2, "head_dim": 8, "mlp_dim": 40}
    Path("small.json").write_text(json.dumps({"model": "vit", "classes": 5} | sizes))
    result = bench("--config", "small.json", "--profile", "--batch", batch, "--threads", threads)
    ops = result["ops"]
    assert sum(op["share"] for op in ops) == pytest.approx(1, rel=1e-4)
    assert [op["share"] for op in ops] == sorted((op["share"] for op in ops), reverse=True)
    # The last block computes only the class token.
    (attention,) = (op for op in ops if (op["kind"], op["shape"]) == ("Attention", [2, 17, 17, 8]))
    assert attention["calls"] == 2
    operations = attention["operations_per_second"] * attention["ms_per_image"] / 1000
    assert operations == pytest.approx(2 * 2 * (2 * 17 * 17 * 16), rel=1e-4)
    share = attention["operations_per_second"] / result["peak_operations_per_second"]
    assert attention["share_of_peak"] == pytest.approx(share, rel=1e-4)


@pytest.mark.parametrize("model", [CLASSIFIER, EMBEDDER, RESNET])
def test_the_profile_of_a_training_step(model):
    table = foveal("bench", "-m", model, "--train", "--profile", "--batch", 2, "--seconds", 0).stdout
    assert {"WeightGradient", "Update", "Total"} <= {line.split(" ")[0] for line in table.splitlines()}


def test_bench_builds_an_architecture():
    config = {"model": "resnet", "depths": [1], "widths": [16], "stem": 8, "classes": 4, "image_size": 32}
    Path("small.json").write_text(json.dumps(config))
    assert bench("--config", "small.json", "--add-gates", "gct")["input"] == [1, 3, 32, 32]


@pytest.mark.parametrize("gates", ["se", "gct"])
def test_bench_adds_gates_only_to_a_resnet(gates):
    assert bench("-m", RESNET, "--add-gates", gates)["runs"] == 3
    assert "ResNet" in foveal("bench", "-m", CLASSIFIER, "--add-gates", gates, status=1).stderr
