import csv
import io
import json
import os
import select
from pathlib import Path

import pytest
from support import (
    CLASSIFIER,
    EMBEDDER,
    PATIENCE,
    PHOTO,
    PHOTOS,
    RESNET,
    copy_photo,
    foveal,
    labels_of,
    predict,
    relabelled,
    start,
)


def predict_csv(*arguments, model=CLASSIFIER, **options):
    result = foveal("predict", "-m", model, "--format", "csv", *arguments, **options)
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_scores_are_probabilities_best_first():
    [row] = predict(PHOTO, "--top", 1000)
    assert row["path"] == str(PHOTO)
    scores = [each["score"] for each in row["predictions"]]
    assert scores == sorted(scores, reverse=True)
    assert sum(scores) == pytest.approx(1, abs=1e-5)
    assert {each["index"]: each["label"] for each in row["predictions"]} == dict(enumerate(labels_of(CLASSIFIER)))


def test_the_formats_agree():
    best = predict(PHOTO, "--top", 2)[0]["predictions"]
    rows = predict_csv(PHOTO, "--top", 2)
    assert [row["rank"] for row in rows] == ["1", "2"]
    assert [{"index": int(r["index"]), "label": r["label"], "score": float(r["score"])} for r in rows] == best
    table = foveal("predict", "-m", CLASSIFIER, PHOTO, "--top", 2)
    assert table.stdout.splitlines() == [str(PHOTO)] + [f"  {b['score']:6.1%}  {b['label']}" for b in best]
    assert table.stderr == ""


@pytest.mark.parametrize("model", [CLASSIFIER, RESNET], ids=["vit", "resnet"])
@pytest.mark.parametrize("precision", [32, 16])
def test_a_result_is_the_same_alone_in_a_batch_and_with_any_threads(model, precision):
    alone = [predict(photo, "--precision", precision, model=model)[0] for photo in PHOTOS]
    assert alone[0]["predictions"] != alone[1]["predictions"]
    for threads in [1, 2, 3, 8]:
        assert predict(*PHOTOS * 3, "--precision", precision, "--threads", threads, model=model) == alone * 3


def test_keeps_the_order_of_arguments_folders_and_standard_input():
    for name in ["z.jpg", "set/b.jpg", "set/a/c.jpg", "listed.jpg"]:
        copy_photo(name)
    rows = predict("z.jpg", "-", "set", input="listed.jpg\n")
    assert [row["path"] for row in rows] == ["z.jpg", "listed.jpg", "set/a/c.jpg", "set/b.jpg"]


@pytest.mark.parametrize("folder", ["embed", "[2024]", "a,b", "-x"])
def test_any_folder_name_is_a_path(folder):
    photo = copy_photo(f"{folder}/a.jpg")
    [row] = predict(*(["--"] if folder.startswith("-") else []), folder)
    assert photo.samefile(row["path"])


def converse(*options):
    """Sends a photo's path only once the one before has its answer."""
    with start("predict", "-m", CLASSIFIER, "-", "--format", "jsonl", *options) as process:
        for photo in PHOTOS:
            print(photo, file=process.stdin, flush=True)
            assert select.select([process.stdout], [], [], PATIENCE)[0]
            assert json.loads(process.stdout.readline())["path"] == str(photo)
    assert process.returncode == 0


def test_answers_each_line_of_a_pipe_before_the_next_arrives():
    converse("--threads", 4)


def test_a_bad_image_is_named_and_skipped():
    Path("cut.jpg").write_bytes(PHOTO.read_bytes()[:3000])
    paths = ["cut.jpg", PHOTO, "missing.jpg"]
    cut, good, missing = predict(*paths, status=1)
    assert good == predict(PHOTO)[0]
    assert set(cut) == set(missing) == {"path", "error"}
    assert [bool(row["error"]) for row in predict_csv(*paths, "--top", 1, status=1)] == [True, False, True]
    table = foveal("predict", "-m", CLASSIFIER, *paths, status=1)
    assert table.stdout.startswith(str(PHOTO))
    assert all(part in table.stderr for part in ["cut.jpg", "missing.jpg", "skipped 2 of 3 images"])


def test_an_empty_folder_is_a_failure():
    Path("empty").mkdir()
    assert "empty" in foveal("predict", "-m", CLASSIFIER, "empty", status=1).stderr


def test_a_model_without_a_head_points_to_embed():
    result = foveal("predict", "-m", EMBEDDER, PHOTO, "--format", "csv", status=1)
    assert "no classifier" in result.stderr
    assert "embed" in result.stderr
    assert result.stdout == ""


AWKWARD = '=1+2, "猫" \\ \x1b[31m\x9b\u202e\n'


def test_names_stay_text_in_json():
    [row] = predict(copy_photo(AWKWARD + os.fsdecode(b"\xff.jpg")), model=relabelled(AWKWARD))
    assert row["path"] == AWKWARD + "\ufffd.jpg"
    assert row["predictions"][0]["label"] == AWKWARD


def test_names_stay_text_in_a_spreadsheet():
    [row] = predict_csv(copy_photo(AWKWARD + ".jpg"), "--top", 1, model=relabelled(AWKWARD))
    assert row["path"] == f"./{AWKWARD}.jpg"
    assert row["label"] == "'" + AWKWARD


def test_names_stay_text_in_a_terminal():
    photo = copy_photo(AWKWARD + os.fsdecode(b"\xff.jpg"))
    result = foveal("predict", "-m", relabelled(AWKWARD), photo, AWKWARD + "missing", "--top", 1, status=1)
    for stream in [result.stdout, result.stderr]:
        lines = stream.removesuffix("\n").split("\n")
        assert len(lines) == 2
        assert all(line.isprintable() for line in lines)
        assert '"猫" \\ \\u001b[31m' in stream


def test_a_closed_pipe_or_a_full_disk_is_an_error():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed, open("/dev/full", "w") as full:
        for stream, cause in [(closed, "Broken pipe"), (full, "No space left")]:
            result = foveal("predict", "-m", CLASSIFIER, *PHOTOS, stdout=stream, status=1)
            assert result.stderr.count("\n") == 1
            assert cause in result.stderr
