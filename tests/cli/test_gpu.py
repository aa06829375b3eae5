"""The commands with --device cuda against the CPU: on this machine's GPU, or else on the simulator of tests/cuda."""

import bisect
import json
import os
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import support
from PIL import Image
from support import CLASSIFIER, EMBEDDER, PHOTO, PHOTOS, RESNET, class_folders, command, foveal, predict
from test_predict import converse
from test_ranks import on_ranks, spoil_an_image
from test_train import VIT, config, history, make_data, train

PROGRAM = support.PROGRAM
SIMULATED = PROGRAM.parent / "foveal_simulated"
EXACTLY = ("--precision", 32, "--threads", 1)

pytestmark = pytest.mark.skipif(not SIMULATED.exists(), reason="this build has no CUDA back end")


@pytest.fixture(scope="module")
def has_gpu():
    return subprocess.run([PROGRAM, "info", "--device", "cuda"], capture_output=True, check=False).returncode == 0


@pytest.fixture
def gpu(has_gpu, monkeypatch):
    if not has_gpu:
        monkeypatch.setattr(support, "PROGRAM", SIMULATED)


def on_each_device(function):
    return [function(device, "--device", device) for device in ("cuda", "cpu")]


def losses_in(folder):
    return [row["train_loss"] for row in history(Path(folder))]


def test_without_a_gpu_says_why_and_still_runs_on_the_cpu():
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert "NVIDIA" in foveal("predict", "-m", CLASSIFIER, "--device", "cuda", PHOTO, status=1, env=hidden).stderr
    assert predict(PHOTO, env=hidden)


@pytest.mark.parametrize(("precision", "tolerance"), [(32, 1e-5), (16, 5e-3)])
@pytest.mark.parametrize("model", [CLASSIFIER, RESNET])
def test_predicts(gpu, model, precision, tolerance):
    def scores(_, *device):
        rows = predict(*PHOTOS, "--precision", precision, *device, model=model)
        return [[guess["score"] for guess in row["predictions"]] for row in rows]

    np.testing.assert_allclose(*on_each_device(scores), atol=tolerance)


def test_keeps_the_order_of_many_batches(gpu):
    make_data(contrast=12, test=44)  # More batches than are under way at once.
    spoil_an_image("test")

    def rows(name, *device):
        foveal("embed", "-m", EMBEDDER, "-o", f"{name}.npy", "data", "--precision", 32, *device, status=1)
        return np.load(f"{name}.npy")

    np.testing.assert_allclose(*on_each_device(rows), atol=1e-4)


def test_answers_each_line_of_a_pipe_before_the_next_arrives(gpu):
    converse("--device", "cuda")


def test_keeps_the_order_of_a_long_list_on_a_pipe(gpu):
    make_data(contrast=12, test=70)  # More than is read ahead.
    paths = "\n".join(map(str, Path("data").rglob("*.png")))

    def rows(name, *device):
        foveal("embed", "-m", EMBEDDER, "-o", f"{name}.npy", "-", "--precision", 32, *device, input=paths)
        return np.load(f"{name}.npy")

    ours, theirs = on_each_device(rows)
    assert len(ours) == 210
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_many_batches_need_little_more_memory_than_one_image(monkeypatch):
    monkeypatch.setattr(support, "PROGRAM", SIMULATED)
    make_data(many=33)

    def fits(images, size):
        words = command("embed", "-m", EMBEDDER, "--image-size", 24, "--device", "cuda", "-o", "x.npy", images)
        memory = os.environ | {"FOVEAL_SIMULATED_BYTES": str(size)}
        return subprocess.run(words, env=memory, capture_output=True, check=False).returncode == 0

    sizes = [int(1.2**power) for power in range(50, 91)]
    assert fits("data/many", sizes[-1])
    with_plenty = np.load("x.npy")
    least = sizes[bisect.bisect(sizes, False, key=partial(fits, PHOTO))]
    assert least > sizes[0]
    assert fits("data/many", int(1.2 * least))  # Each size of batch that it tries leaves its class tokens.
    np.testing.assert_allclose(np.load("x.npy"), with_plenty, atol=5e-3)
    assert len(with_plenty) == 99


def test_embeds(gpu):
    def rows(name, *device):
        foveal("embed", "-m", EMBEDDER, "-o", f"{name}.npy", PHOTO, *EXACTLY, *device)
        return np.load(f"{name}.npy")

    np.testing.assert_allclose(*on_each_device(rows), atol=1e-4)


@pytest.mark.parametrize("model", [CLASSIFIER, RESNET])
def test_explains(gpu, model):
    def picture(name, *device):
        foveal("explain", "-m", model, "-o", name, PHOTO, *EXACTLY, *device)
        return np.asarray(Image.open(f"{name}/{PHOTO.stem}.explained.jpg"), float)

    ours, theirs = on_each_device(picture)
    assert np.abs(ours - theirs).mean() < 0.1


@pytest.mark.parametrize(("model", "recipe"), [(EMBEDDER, "probe"), (EMBEDDER, "full"), (RESNET, "full")])
def test_trains(gpu, model, recipe):
    data = class_folders(copies=2)

    def losses(name, *device):
        foveal("train", data, "-m", model, "-o", name, "--recipe", recipe, "--epochs", 2, *EXACTLY, *device)
        return losses_in(name)

    np.testing.assert_allclose(*on_each_device(losses), rtol=1e-2, atol=1e-3)


def test_trains_on_many_batches_after_a_frozen_block(gpu):
    make_data(contrast=12, train=5, val=1)
    options = (*config(VIT | {"depth": 2, "stem": [4]}), "--freeze", 1, "--shift", 0, "--batch", 4, "--epochs", 3)

    def losses(name, *device):
        train(*options, "--precision", 32, *device, out=name)
        return losses_in(name)

    np.testing.assert_allclose(*on_each_device(losses), rtol=1e-4)


@pytest.mark.skipif(not (PROGRAM.parent / "foveal_mpi.so").exists(), reason="built without MPI")
def test_two_ranks_train_as_one_cpu_does(gpu):
    options = (class_folders(copies=2), "-m", RESNET, "--recipe", "full", "--epochs", 2, *EXACTLY)
    on_ranks(2, "train", *options, "-o", "cuda", "--device", "cuda")
    foveal("train", *options, "-o", "cpu")
    np.testing.assert_allclose(losses_in("cuda"), losses_in("cpu"), rtol=1e-2)


def test_times_and_profiles_training(gpu):
    options = ("--device", "cuda", "--train", "--profile", "--seconds", 0, "--format", "json")
    assert json.loads(foveal("bench", "-m", CLASSIFIER, *options).stdout)["ms_per_image"] > 0


def test_ranks_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(support, "PROGRAM", SIMULATED)
    for place, expected in enumerate([0, 1, 0]):
        launched = {"FOVEAL_MPI": "0", "OMPI_COMM_WORLD_SIZE": "3", "OMPI_COMM_WORLD_LOCAL_RANK": str(place)}
        assert f"simulated GPU {expected}" in foveal("info", "--device", "cuda", env=os.environ | launched).stdout
