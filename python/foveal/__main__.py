"""`python -m foveal`, which becomes the program."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    os.execv(Path(__file__).with_name("_program"), ["foveal", *sys.argv[1:]])
