"""Importing feedline stays light. benchmarks/races_startup.py has the times."""

import subprocess
import sys

import pytest

FRAMEWORKS = {"jax", "keras", "ray", "sklearn", "tensorflow", "torch"}
LIBRARIES = {"PIL", "fsspec", "pandas", "polars", "pyarrow", "scipy"}
# These take tens of milliseconds each, and are not needed until something is read.
SLOW = {"aiohttp", "asyncio", "importlib.metadata", "multiprocessing", "ssl", "tqdm", "xopen"}
SLOW |= {"cloudpickle", "concurrent.futures", "filelock"}


def modules_after(code):
    program = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {code}"
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    return set(output.splitlines()[-1].split())


def test_importing_loads_nothing_heavy():
    loaded = modules_after("import feedline.csv, feedline.encoders, feedline.mocking")
    assert "feedline.mocking" in loaded
    assert not (loaded - modules_after("import numpy")) & (FRAMEWORKS | LIBRARIES | SLOW)


def test_reading_a_csv_file_loads_no_other_plugin(tmp_path):
    (path := tmp_path / "a.csv").write_text("a,b\n1,x\n")
    loaded = modules_after(f"from feedline.core import read; list(read({str(path)!r}).batch(2))")
    others = {"feedline.arrow", "feedline.catalog", "feedline.encoders"}
    assert "feedline.csv" in loaded and not loaded & (FRAMEWORKS | LIBRARIES | others)


@pytest.mark.parametrize("arguments", [["--help"], ["convert", "--help"]])
def test_help_loads_neither_numpy_nor_rich(arguments):
    loaded = modules_after(f"sys.argv[1:] = {arguments}; from feedline.cli import main; main()")
    assert "click" in loaded and not loaded & {"numpy", "rich", "feedline.core"}


def test_the_mocks_load_no_pipeline_until_they_are_used():
    assert "feedline.core" not in modules_after("import feedline.mocking")
