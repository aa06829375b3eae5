"""Writes imagenet_labels.inc into the folder given, which is normally src/checkpoint."""

import json
import sys
from pathlib import Path

from timm.data import ImageNetInfo

CREDIT = """\
// The names of the 1000 classes of ImageNet (ILSVRC 2012), which are lemmas of Princeton's WordNet 3.0, as
// listed by timm (Ross Wightman, Apache License 2.0). Written by tests/oracle/make_imagenet_labels.py.
"""


def main(folder: Path) -> None:
    names = ImageNetInfo("imagenet-1k").label_descriptions()
    lines = "".join(f"{json.dumps(name)},\n" for name in names)
    (folder / "imagenet_labels.inc").write_text(CREDIT + lines)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
