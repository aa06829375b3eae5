"""Real checkpoints against PyTorch in fp32: on the same pixels, and from the same files."""

import json
import subprocess
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

from bench.accuracy import PHOTOS, compare, inputs_of, pictures_in, reference
from bench.paths import BUILD
from bench.runtimes.foveal import PRECISIONS, Foveal
from bench.runtimes.openvino import int8_agreement
from bench.workloads import from_timm, from_transformers, make

MODELS = ["google/vit-base-patch16-224", "facebook/dinov2-small", "microsoft/resnet-50", "timm/resnet50.a1_in1k"]
SIZES = [(1, 1), (33, 47), (224, 224), (225, 223), (500, 375), (375, 500), (90, 1400), (1400, 90), (4032, 3024)]


@pytest.fixture(scope="module", params=MODELS)
def workload(request, pytestconfig):
    maker = partial(from_timm if request.param.startswith("timm/") else from_transformers, request.param)
    return make(maker, pictures_in(pytestconfig.getoption("data")))


@pytest.fixture(scope="module")
def pixels(workload, pytestconfig):
    return inputs_of(workload, pictures_in(pytestconfig.getoption("data"), pytestconfig.getoption("limit")))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """The examples as they are, and at many sizes as JPEG and PNG."""
    folder, examples = tmp_path_factory.mktemp("photos"), pictures_in(PHOTOS)
    for number, size in enumerate(SIZES):
        picture = Image.open(examples[number % len(examples)]).resize(size)
        picture.convert("L" if number % 4 == 1 else "RGB").save(folder / f"{number}.{'png' if number % 2 else 'jpg'}")
    return examples + pictures_in(folder)


@pytest.mark.parametrize("bits", PRECISIONS)
def test_the_contract_holds(workload, pixels, bits, capsys):
    agreement = compare(workload, Foveal(workload, bits).outputs(pixels), reference(workload, pixels))
    with capsys.disabled():
        print(f"\n{workload.driver['model']} at {bits} bits: {agreement}")
    assert agreement.meets_contract(bits, partial(int8_agreement, workload, pixels)), agreement


def test_files_give_the_librarys_results_at_32_bits(workload, photos, tmp_path):
    def foveal(command, *options):
        arguments = [command, "-m", workload.driver["model"], "--precision", "32", *options, *photos]
        return subprocess.run([BUILD / "foveal", *arguments], check=True, stdout=subprocess.PIPE).stdout

    expected = reference(workload, inputs_of(workload, photos)).values
    if workload.classes:
        rows = map(json.loads, foveal("predict", "--format", "jsonl", "--top", str(workload.classes)).splitlines())
        actual = [[p["score"] for p in sorted(row["predictions"], key=lambda p: p["index"])] for row in rows]
        expected = torch.from_numpy(expected).softmax(1)
    else:
        foveal("embed", "-o", tmp_path / "embeddings.npy")
        actual = np.load(tmp_path / "embeddings.npy")
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3)
