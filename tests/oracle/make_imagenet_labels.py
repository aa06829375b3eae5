"""Writes ImageNet's class names and ids under the folder given, which is normally src."""

import json
import sys
from pathlib import Path

from timm.data import ImageNetInfo

CREDIT = """\
// The 1000 classes of ImageNet (ILSVRC 2012), which are synsets of Princeton's WordNet 3.0, as
// listed by timm (Ross Wightman, Apache License 2.0). Written by tests/oracle/make_imagenet_labels.py.
"""


def main(source: Path) -> None:
    info = ImageNetInfo("imagenet-1k")
    files = {"checkpoint/imagenet_labels.inc": info.label_descriptions(), "data/imagenet_ids.inc": info.label_names()}
    for file, names in files.items():
        (source / file).write_text(CREDIT + "".join(f"{json.dumps(name)},\n" for name in names))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
