import json
from pathlib import Path

import pytest
from support import CLASSIFIER, EMBEDDER, PHOTO, copy_photo, foveal, predict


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
