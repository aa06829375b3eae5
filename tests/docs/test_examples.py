"""Runs the examples of the README and the manual, with tiny models under the names of the real ones.

A page's examples run in order, in one folder, and its Python blocks share their variables. Left out are commands
other than the program, whose scripts must still exist, and Python that needs a library that the tests lack.
C++ is compiled, as the body of a function unless it has a main().
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import CHECKPOINTS, PACKAGES, PATIENCE, PHOTO, PROGRAM, ROOT, class_folders, copy_photo

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DEFAULT_MODEL = "google/vit-base-patch16-224"
#: Those of its classes that examples name.
NAMED_CLASSES = ["tabby", "cup"]
#: A model's name is a folder first.
STAND_INS = {
    DEFAULT_MODEL: "vit",
    "facebook/dinov2-small": "dinov2_bare_swiglu",
    "MODEL": "vit",
    "timm/resnet18.a1_in1k": "timm_resnet18",
    "timm/resnet50.a1_in1k": "timm_resnet50d",
}
#: What a command would otherwise need from the machine, or take long over.
SUBSTITUTIONS = {
    "/usr/share/datasets/fashion-mnist": "photos --epochs 1",
    "scripts/run": "foveal",
    "build/foveal": "foveal",
}
RUNNABLE = re.compile(r"(\w+=\S* )*(foveal|python -m foveal) ")
NEEDS_ORACLES = re.compile(r"\b(torch|timm|transformers)\.")
CPP_PRELUDE = """
#include <foveal/foveal.h>
#include <iostream>
// What the pages' text introduces.
using namespace foveal;
extern Tensor pixels, targets;
extern nn::Module& network;
extern const Model model;
extern const std::uint8_t* rgb;
extern Index height, width;
Tensor images(int step);
"""


def blocks(page, *languages):
    """Each block's language, first line and code."""
    text = page.read_text()
    for match in re.finditer(r"^```(\w+)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE):
        if match[1] in languages:
            yield match[1], text.count("\n", 0, match.start(2)) + 1, match[2]


def commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        for script in re.findall(r"^(?:scripts|bench)/\S+", line):
            assert os.access(ROOT / script, os.X_OK), script
        for original, substitute in SUBSTITUTIONS.items():
            line = line.replace(original, substitute)
        if RUNNABLE.match(line) and "cuda" not in line:
            yield line


def furnish():
    """Fills the working folder with what the examples take for granted."""
    class_folders("photos", copies=3)
    class_folders("more_photos", copies=1)
    for name in ("cat", "dog", "new"):
        copy_photo(f"{name}.jpg", PHOTO)
    Path("examples").symlink_to(ROOT / "examples")
    for name, fixture in STAND_INS.items():
        shutil.copytree(CHECKPOINTS / fixture, name)
    config = Path(DEFAULT_MODEL, "config.json")
    settings = json.loads(config.read_text())
    settings["id2label"] |= {str(index): name for index, name in enumerate(NAMED_CLASSES)}
    config.write_text(json.dumps(settings))


@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks(page, "sh", "python"))], ids=lambda p: p.name)
def test_commands_and_python_run(page, monkeypatch):
    steps = []
    for language, line, code in blocks(page, "sh", "python"):
        if language == "sh":
            steps += [f"subprocess.run({command!r}, shell=True, check=True)" for command in commands(code)]
        elif not NEEDS_ORACLES.search(code):
            padded = "\n" * (line - 1) + code
            steps.append(f"exec(compile({padded!r}, {str(page)!r}, 'exec'))")
    if not steps:
        pytest.skip("nothing here runs on the tiny models")
    furnish()
    monkeypatch.setenv("PATH", f"{PROGRAM.parent}:{Path(sys.executable).parent}", prepend=":")
    monkeypatch.setenv("PYTHONPATH", str(PACKAGES))
    script = "\n".join(["import subprocess, numpy", *steps])
    subprocess.run([sys.executable, "-c", script], stdin=subprocess.DEVNULL, timeout=PATIENCE, check=True)


def test_cpp_compiles():
    includes, functions = [], []
    for page in PAGES:
        for _, line, code in blocks(page, "cpp"):
            includes += re.findall(r"^#include .*", code, re.MULTILINE)
            body = f'\n#line {line} "{page}"\n' + re.sub(r"^#include .*", "", code, flags=re.MULTILINE)
            opening = "namespace example{}" if "int main(" in code else "void example{}()"
            functions.append(f"{opening.format(len(functions))} {{{body}}}")
    assert functions
    compiler = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++20", "-fsyntax-only", f"-I{ROOT / 'include'}"]
    subprocess.run(
        [*compiler, "-xc++", "-"], input="\n".join([*includes, CPP_PRELUDE, *functions]), text=True, check=True
    )
