import base64
import gzip
import json
import math
import re
import shutil
import struct
from pathlib import Path

import pytest
from support import CLASSIFIER, EMBEDDER, PHOTO, copy_photo, foveal, predict, relabelled


@pytest.fixture
def ranking():
    """The photo's classes, best first."""
    return predict(PHOTO, "--top", 1000)[0]["predictions"]


def evaluate(data, **options):
    return json.loads(foveal("eval", "-m", CLASSIFIER, data, "--format", "json", **options).stdout)


def test_class_folders(ranking):
    for number, rank in enumerate([0, 1, 4, 5]):
        copy_photo(f"data/val/{ranking[rank]['label']}/{number}.jpg")
    copy_photo(f"data/train/{ranking[0]['label']}/unused.jpg")
    expected = {"split": "validation", "classes": 4, "images": 4, "failed": 0, "top1": 0.25, "top5": 0.75}
    loss = -sum(math.log(ranking[rank]["score"]) for rank in [0, 1, 4, 5]) / 4
    expected |= {"loss": pytest.approx(loss, rel=1e-4), "macro_f1": pytest.approx(0.4 / 4)}
    assert evaluate("data") == {"model": str(CLASSIFIER)} | expected
    table = foveal("eval", "-m", CLASSIFIER, "data").stdout
    assert ["Top-5", "75.00%"] in [line.split() for line in table.splitlines()]


@pytest.mark.parametrize("key", ["label", "index"])
def test_a_table_with_a_bad_image(ranking, key):
    copy_photo("a.jpg")
    rows = [("path", "label"), ("gone.jpg", ranking[1][key]), ("a.jpg", ranking[0][key])]
    Path("labels.csv").write_text("".join(f'{path},"{label}"\n' for path, label in rows))
    result = evaluate("labels.csv", status=1)
    assert (result["images"], result["failed"], result["top1"]) == (1, 1, 1)


@pytest.mark.parametrize(("model", "cause"), [(CLASSIFIER, "unicorn"), (EMBEDDER, "no classifier")])
def test_refuses_classes_that_the_model_lacks(model, cause):
    copy_photo("data/unicorn/a.jpg")
    assert cause in foveal("eval", "-m", model, "data", status=1).stderr


def test_idx_files_are_measured_on_their_test_part():
    pixels = bytes(range(16))
    Path("a.pgm").write_bytes(b"P5 4 4 255\n" + pixels)
    best, second = (row["index"] for row in predict("a.pgm")[0]["predictions"][:2])
    Path("idx").mkdir()
    for split, labels in [("train", [second]), ("t10k", [best, best, best, second])]:
        images = struct.pack(">4I", 0x803, len(labels), 4, 4) + pixels * len(labels)
        Path(f"idx/{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        Path(f"idx/{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, len(labels)) + bytes(labels))
    result = evaluate("idx")
    assert (result["split"], result["images"], result["top1"]) == ("test", 4, 0.75)


def test_a_multi_label_model():
    model = Path(shutil.copytree(CLASSIFIER, "multi"))
    config = json.loads((model / "config.json").read_text()) | {"problem_type": "multi_label_classification"}
    (model / "config.json").write_text(json.dumps(config))
    rows = predict(PHOTO, "--top", 1000, model=model)[0]["predictions"]
    present = ";".join(str(row["index"]) for row in rows if row["score"] > 0.5)
    Path("labels.csv").write_text(f"path,labels\n{copy_photo('a.jpg')},{present}\n{copy_photo('b.jpg')},\n")
    result = json.loads(foveal("eval", "-m", model, "labels.csv", "--format", "json").stdout)
    assert (result["exact_match"], result["mean_average_precision"]) == (0.5, 0.5)
    assert result["micro_f1"] == pytest.approx(2 / 3)
    assert "b.jpg has no label" in foveal("eval", "-m", CLASSIFIER, "labels.csv", status=1).stderr


def test_the_report_shows_mistakes_and_keeps_text_as_text(ranking):
    copy_photo(f"data/{ranking[1]['index']}/<u>.jpg")
    Path(f"data/{ranking[1]['index']}/empty.jpg").touch()
    foveal("eval", "-m", relabelled("<i>{}"), "data", "--report", "report.html", status=1)
    page = Path("report.html").read_text(encoding="utf-8")
    assert "&lt;u&gt;.jpg" in page and "&lt;i&gt;" in page and "empty.jpg" in page
    assert "<u>" not in page and "<i>" not in page
    [source] = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert base64.b64decode(source.removeprefix("data:image/png;base64,")).startswith(b"\x89PNG")
    assert "gone/r.html" in foveal("eval", "-m", CLASSIFIER, "data", "--report", "gone/r.html", status=1).stderr
