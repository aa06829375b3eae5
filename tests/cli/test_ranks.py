"""The program under mpirun, against one process."""

import json
import os
import random
import re
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from mock_hub import MODEL
from support import CHECKPOINTS, CLASSIFIER, EMBEDDER, PACKAGES, PATIENCE, PHOTOS, PROGRAM, command, foveal
from test_hub import hub  # noqa: F401
from test_train import OUT, RESNET, VIT, assert_same_run, config, history, make_data, train, wait_for

pytestmark = pytest.mark.skipif(not (PROGRAM.parent / "foveal_mpi.so").exists(), reason="built without MPI")

# Shared memory alone spares Open MPI its search for networks.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
MPIRUN += ["--mca", "odls_base_sigkill_timeout", "0"]
ONE_OF_TWO = {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_LOCAL_RANK": "0"}


def launch(words):
    pipe = subprocess.PIPE
    return subprocess.Popen([*MPIRUN, *map(str, words)], stdin=pipe, stdout=pipe, stderr=pipe, encoding="utf-8")


def finish(job, status=0, text=""):
    with job:
        try:
            output, errors = job.communicate(text, timeout=PATIENCE)
        finally:
            job.kill()
    assert job.returncode == status, errors
    return output, errors


def on_ranks(count, *arguments, **options):
    return finish(launch(["-n", count, *command(*arguments)]), **options)


def spoil_an_image(split):
    Path("data", split, "lying/broken.png").write_bytes(b"\x89PNG\r\n\x1a\nbroken")


def processes_of(job):
    """The ranks' process ids, in order."""
    children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    return sorted(
        map(int, children), key=lambda id: re.findall(rb"WORLD_RANK=(\d+)", Path(f"/proc/{id}/environ").read_bytes())
    )


@pytest.mark.parametrize(
    ("ranks", "model", "options"),
    [
        (2, VIT, ("--dropout", 0.1, "--drop-path", 0.2, "--mixup", 1, "--cutmix", 1, "--accumulate", 2)),
        (3, RESNET, ("--drop-path", 0.2, "--mixup", 1, "--optimizer", "sgd", "--lr", 0.01)),
        (2, VIT | {"stem": [4, 8]}, ("--optimizer", "sgd", "--lr", 0.01)),
        (2, VIT | {"depth": 2}, ("--freeze", 1, "--shift", 0)),
        (2, EMBEDDER, ()),
        (2, EMBEDDER, ("--recipe", "probe")),
        (2, CHECKPOINTS / "timm_resnet18", ("--recipe", "gates", "--add-gates", "gct", "--optimizer", "sgd")),
    ],
)
def test_training_follows_one_process(ranks, model, options):
    make_data(contrast=12, train=7, val=3, test=2)  # Batches of 5 leave a last one of 1.
    spoil_an_image("train")
    spoil_an_image("test")
    source = config(model) if isinstance(model, dict) else ("-m", model)
    options = (*source, *options, "--batch", 5, "--epochs", 2, "--precision", 32)
    alone = train(*options, out="alone", status=1)
    output, errors = on_ranks(ranks, "train", "data", "-o", OUT, *options, status=1)
    assert_same_run(OUT, Path("alone"))
    assert re.findall("Test.*accuracy", output) == re.findall("Test.*accuracy", alone.stdout)
    assert errors.count("broken.png") == 2
    assert errors.count("images to train on") == 1


def test_a_killed_rank_ends_the_job_and_other_numbers_of_ranks_resume_it():
    make_data(contrast=12, train=7, val=3)
    options = (*config(VIT), "--batch", 5, "--epochs", 40, "--precision", 32, "--dropout", 0.1, "--lr", 1e-4)
    arguments = ("train", "data", "-o", OUT, *options, "--resume")
    job = launch(["-n", 2, *command(*arguments, "--save-seconds", 0)])
    wait_for(job, "epoch 1/")
    os.kill(processes_of(job)[1], signal.SIGKILL)
    finish(job, status=128 + signal.SIGKILL)

    job = launch(["-n", 3, *command(*arguments, "--save-seconds", 0)])
    wait_for(job, "Resuming at epoch")
    os.kill(processes_of(job)[2], signal.SIGTERM)  # All stop together, and rank 0 saves.
    finish(job, status=128 + signal.SIGTERM)
    assert len(history()) < 40

    assert "Resuming at epoch" in on_ranks(2, *arguments)[1]
    train(*options, out="alone")
    assert_same_run(OUT, Path("alone"))


def test_an_error_is_reported_once_and_ends_every_rank():
    assert on_ranks(2, "train", "missing", "-o", OUT, status=1)[1].count("foveal:") == 1
    assert on_ranks(2, "predict", "--top", "many", status=2)[1].count("foveal:") == 1


def test_a_rank_with_another_model_ends_the_job():
    words = [["-n", 1, *command("embed", "-m", model, PHOTOS[0], "-o", "x.npy")] for model in (CLASSIFIER, EMBEDDER)]
    errors = finish(launch([*words[0], ":", *words[1]]), status=1)[1]
    assert re.search("rank 1: the model .* is not the same", errors)
    assert not Path("x.npy").exists()


def test_ranks_download_a_model_once(hub):  # noqa: F811
    output = on_ranks(3, "predict", "-m", MODEL, *PHOTOS)[0]
    assert output == foveal("predict", "-m", CLASSIFIER, *PHOTOS).stdout
    assert len(hub.downloads()) == 1


def test_inference_gives_the_bytes_of_one_process():
    make_data(test=30)  # More than a round of two ranks.
    spoil_an_image("test")
    arguments = ("predict", "-m", CLASSIFIER, "data", "--format", "csv", "--threads", 1)
    assert on_ranks(2, *arguments, status=1)[0] == foveal(*arguments, status=1).stdout

    foveal("embed", "-m", EMBEDDER, "data", "--normalize", "-o", "alone.npy", status=1)
    on_ranks(3, "embed", "-m", EMBEDDER, "data", "--normalize", "-o", "shared.npy", status=1)
    for suffix in (".npy", ".paths.txt"):
        assert Path("shared" + suffix).read_bytes() == Path("alone" + suffix).read_bytes()


def test_eval_shares_images_that_are_not_files():
    Path("data").mkdir()
    for part in ("train", "t10k"):
        pixels = random.Random(part).randbytes(20 * 16 * 12)
        Path(f"data/{part}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, 20, 16, 12) + pixels)
        Path(f"data/{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 20) + bytes([0, 1] * 10))
    train(*config(VIT), "--epochs", 1)
    arguments = ("eval", "-m", OUT, "data", "--format", "json")
    assert on_ranks(2, *arguments)[0] == foveal(*arguments).stdout


def test_each_line_of_standard_input_is_answered_before_the_next_comes():
    job = launch(["-n", 2, *command("predict", "-m", CLASSIFIER, "-", "--format", "jsonl")])
    for photo in PHOTOS:
        print(photo, file=job.stdin, flush=True)
        assert json.loads(job.stdout.readline())["path"] == str(photo)
    lines = "".join(f"{photo}\n" for photo in PHOTOS * 5)
    alone = foveal("predict", "-m", CLASSIFIER, "-", "--format", "jsonl", input=lines).stdout
    assert finish(job, text=lines)[0] == alone


@pytest.mark.parametrize("ranks", [1, 2])
def test_other_commands_run_once_on_a_share_of_the_cores(ranks):
    arguments = ("bench", "-m", CLASSIFIER, "--seconds", 0, "--format", "json")
    cores = json.loads(foveal(*arguments).stdout)["threads"]
    assert json.loads(on_ranks(ranks, *arguments)[0])["threads"] == max(cores // ranks, 1)


def test_a_binding_that_was_asked_for_stays():
    words = ["-n", 1, "--bind-to", "hwthread", *command("bench", "-m", CLASSIFIER, "--seconds", 0, "--format", "json")]
    assert json.loads(finish(launch(words))[0])["threads"] == 1


def test_without_mpi_the_program_says_so_and_does_nothing(monkeypatch):
    shutil.copy(PROGRAM, "foveal")  # The module stays behind.
    for name, value in ONE_OF_TWO.items():
        monkeypatch.setenv(name, value)
    words = ["./foveal", "embed", "-m", EMBEDDER, PHOTOS[0], "-o", "x.npy"]
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "2 tasks were started, but this build of Foveal has no MPI" in result.stderr
    assert os.listdir() == ["foveal"]
    subprocess.run(words, env=os.environ | {"FOVEAL_MPI": "0"}, check=True)
    assert Path("x.npy").exists()


@pytest.mark.skipif(not (PACKAGES / "foveal").exists(), reason="built without the Python package")
def test_python_refuses_to_train_a_copy_in_each_task():
    make_data(train=4)
    words = [sys.executable, "-c", f"import foveal; foveal.train('data', output='out', model={str(EMBEDDER)!r})"]
    environment = os.environ | ONE_OF_TWO | {"PYTHONPATH": str(PACKAGES)}
    result = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    assert "one of 2 tasks" in result.stderr
    assert not OUT.exists()
