"""Runs clang-tidy once on each source of a build, except those that it has already passed as they are.

A pass is remembered under a hash of all that decides it: clang-tidy's version and settings, the compiler's
arguments, and the contents of the source and of every header that it reads. Clones share these records.

Usage: tidy.py BUILD_FOLDER RECORDS_FOLDER
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The commands are GCC's, and its warnings are the build's to report.
TIDY = ["clang-tidy-19", "--quiet", "--extra-arg=-w"]
JOBS = len(os.sched_getaffinity(0))


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@cache
def digest(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


def files_read(database: Path) -> dict[str, list[str]]:
    scan = output_of("clang-scan-deps-19", "-format=experimental-full", f"-j={JOBS}", "-compilation-database", database)
    units = (unit["commands"][0] for unit in json.loads(scan)["translation-units"])
    return {unit["input-file"]: unit["file-deps"] for unit in units}


@cache
def settings(folder: Path) -> str:
    return output_of(*TIDY, "--version") + output_of(*TIDY, "--dump-config", folder / "any.cpp", "--")


def fingerprint(source: str, command: str, files: list[str]) -> str:
    inputs = [*TIDY, settings(Path(source).parent), command, *(f"{file} {digest(file)}" for file in files)]
    return hashlib.sha256("\n".join(inputs).replace(str(ROOT), "").encode()).hexdigest()


def passes(database: Path, source: str, record: Path) -> bool:
    result = subprocess.run([*TIDY, "-p", database.parent, source], capture_output=True, text=True)
    if result.returncode == 0:
        record.touch()
    else:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main(build: Path, records: Path) -> int:
    # Vector code has an entry per instruction set. The last, which is the richest, stands for all.
    entries = json.loads((build / "compile_commands.json").read_text())
    by_source = {entry["file"]: entry for entry in entries if entry["file"].endswith(".cpp")}
    records.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(JOBS) as pool:
        database = Path(folder, "compile_commands.json")
        database.write_text(json.dumps(list(by_source.values())))
        read = files_read(database)
        record = {s: records / fingerprint(s, entry["command"], read[s]) for s, entry in by_source.items()}
        due = {source: file for source, file in record.items() if not file.exists()}
        print(f"clang-tidy: checking {len(due)} of {len(record)} sources", flush=True)
        results = list(pool.map(partial(passes, database), due, due.values()))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
