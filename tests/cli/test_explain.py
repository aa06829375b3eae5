import base64
import os
import signal
from html.parser import HTMLParser
from pathlib import Path

import pytest
from support import CHECKPOINTS, CLASSIFIER, EMBEDDER, PHOTO, PHOTOS, copy_photo, foveal, predict, relabelled, start


class Page(HTMLParser):
    def __init__(self, file="out/index.html"):
        super().__init__()
        self.tags, self.images, self.text = set(), [], ""
        self.feed(Path(file).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "img":
            self.images.append(base64.b64decode(dict(attrs)["src"].removeprefix("data:image/jpeg;base64,")))

    def handle_data(self, data):
        self.text += data


def explain(*arguments, model=CLASSIFIER, output="out", **options):
    return foveal("explain", "-m", model, "-o", output, *arguments, **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_writes_a_picture_for_each_image_and_one_page():
    printed = explain(*PHOTOS, output="new/out").stdout
    files = contents("new/out")
    assert files.keys() == {"index.html", *(f"{photo.stem}.explained.jpg" for photo in PHOTOS)}
    page = Page("new/out/index.html")
    assert len(page.images) == len(PHOTOS) * (1 + 3)  # The model has three heads.
    assert page.images[::4] == [files[f"{photo.stem}.explained.jpg"] for photo in PHOTOS]
    for row in predict(*PHOTOS):
        assert row["predictions"][0]["label"] in printed
        assert f"Evidence for {row['predictions'][0]['label']}," in page.text


@pytest.mark.parametrize(
    ("model", "words", "images"),
    [
        (EMBEDDER, ["class-token attention", "principal components"], 5),
        (CHECKPOINTS / "timm_seresnet50", ["Grad-CAM", "stages.3.0.se"], 1),
        (CHECKPOINTS / "timm_resnet18", ["feature norm", "principal components"], 2),
    ],
)
def test_the_page_suits_the_model(model, words, images):
    explain(PHOTO, model=model)
    assert all(word in Page().text for word in words)
    assert len(Page().images) == images


@pytest.mark.parametrize("model", [CLASSIFIER, EMBEDDER, CHECKPOINTS / "timm_resnet18"])
def test_takes_images_of_any_shape_and_format(model):
    folders = [CHECKPOINTS.parent / "image" / name for name in ["shapes", "formats"]]
    explain(*folders, model=model)
    assert len(contents("out")) == 1 + sum(len(contents(folder)) for folder in folders)


def test_a_class_is_chosen_by_name_or_index():
    for output, name in {"name": "Kind_7", "index": "7", "other": "3"}.items():
        explain(PHOTO, "--class", name, output=output)
    assert contents("name") == contents("index")
    assert Page("index/index.html").images[0] != Page("other/index.html").images[0]
    assert "could be 12 classes" in explain(PHOTO, "--class", "kind", status=1).stderr
    assert "no classifier" in explain(PHOTO, "--class", "0", model=EMBEDDER, status=1).stderr
    assert not Path("out").exists()


def test_equal_names_get_pictures_of_their_own():
    names = ["a/x.jpg", "b/x.jpg", "b/X.png", "x-2.jpg", "é" * 125 + ".jpg", "é" * 124 + ".jpg"]
    explain(*(copy_photo(name) for name in names))
    stems = ["x", "x-2", "X-3", "x-2-2", "é" * 100, "é" * 100 + "-2"]
    assert contents("out").keys() == {"index.html", *(f"{stem}.explained.jpg" for stem in stems)}


@pytest.mark.parametrize("name", ["index.html", f"{PHOTOS[1].stem}.explained.jpg"])
def test_replaces_nothing_unasked(name):
    Path("out").mkdir()
    before = {name: b"mine", "notes.txt": b"notes"}
    for file, text in before.items():
        Path("out", file).write_bytes(text)
    assert f"{name} already exists" in explain(*PHOTOS, status=1).stderr
    assert contents("out") == before
    explain(*PHOTOS, "--overwrite")
    assert contents("out")[name] != b"mine"
    assert contents("out")["notes.txt"] == b"notes"


@pytest.mark.parametrize("inputs", [["out"], ["out/a.jpg", "link.jpg"]])
def test_never_replaces_an_input(inputs):
    copy_photo("out/a.jpg")
    os.symlink(copy_photo("out/a.explained.jpg"), "link.jpg")
    explain(*inputs, "--overwrite")
    files = contents("out")
    assert files["a.jpg"] == files["a.explained.jpg"] == PHOTO.read_bytes()
    assert len(files) == 5
    assert "a-2.explained.jpg" in files
    assert "one of the inputs" in explain("out/index.html", "--overwrite", status=1).stderr


def test_a_bad_file_is_named_and_skipped():
    Path("cut.jpg").write_bytes(PHOTO.read_bytes()[:3000])
    complaints = explain("cut.jpg", "-", "absent.jpg", input=f"{PHOTO}\n", status=1).stderr
    assert all(name in complaints and name in Page().text for name in ["cut.jpg", "absent.jpg"])
    assert contents("out").keys() == {"index.html", f"{PHOTO.stem}.explained.jpg"}

    before = contents("out")
    assert "no image could be explained" in explain("cut.jpg", "--overwrite", status=1).stderr
    assert contents("out") == before
    assert "could not create the folder cut.jpg" in explain(PHOTO, output="cut.jpg", status=1).stderr


def test_an_interrupted_run_leaves_only_whole_pictures():
    with start("explain", "-m", CLASSIFIER, "-o", "out", *[PHOTO] * 2000) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == -signal.SIGINT
    assert {name.split(".", 1)[1] for name in contents("out")} == {"explained.jpg"}


def test_names_and_labels_stay_text():
    markup = '"><script>&amp;\x1b'
    result = explain(copy_photo(os.fsdecode(markup.encode() + b"\xff.jpg")), model=relabelled(markup + "{}"))
    assert "script" not in Page().tags
    assert Page().text.count(markup[:-1]) == 1 + 1 + 5  # The heading, the caption and the table.
    assert "\x1b" not in result.stdout
