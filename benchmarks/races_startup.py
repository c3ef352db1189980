"""How long it takes before any work begins."""

import subprocess
import sys
from functools import partial
from importlib import import_module

from registry import checks, enters

MODULES = {
    "feedline": ["feedline.csv", "feedline.encoders", "feedline.mocking"],
    "pandas": ["pandas"],
    "polars": ["polars"],
    "pyarrow": ["pyarrow.csv"],
}


def importer(data, workload, modules):
    from importlib.util import find_spec

    if find_spec(package := modules[0].split(".")[0]) is None:
        raise ImportError(f"{package} is not installed")
    return lambda: all(map(import_module, modules))


for contender, modules in MODULES.items():
    enters(contender, "import")(partial(importer, modules=modules))


def output_of(*arguments):
    return subprocess.check_output([sys.executable, *arguments], text=True)


@enters("feedline", "help")
def _(data, workload):
    return lambda: bool(output_of("-m", "feedline.cli", "--help"))


@enters("limit-click", "help")
def _(data, workload):
    return lambda: bool(output_of("-c", "import click"))


@checks("import", "help")
def _(data, workload):
    if workload == "help":
        assert "inspect" in output_of("-m", "feedline.cli", "--help")
    else:
        from feedline.csv import read_csv
        from feedline.encoders import encode
        from feedline.mocking import fake

        assert all(map(callable, (read_csv, encode, fake)))
