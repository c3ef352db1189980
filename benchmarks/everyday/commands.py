"""Writing files, and the `feedline` command as a whole process."""

import subprocess
import sys

import numpy as np
from jobs import job

from feedline.core import from_arrays


def writing(orders, suffix, polars):
    rows, path = from_arrays(orders.polars), orders.folder / f"written{suffix}"
    return {"feedline": lambda: rows.write(path), "polars": lambda: polars(path) or orders.rows}


@job
def write_csv(orders):
    return writing(orders, ".csv", orders.polars.write_csv)


@job
def write_jsonl(orders):
    return writing(orders, ".jsonl", orders.polars.write_ndjson)


@job
def write_parquet(orders):
    return writing(orders, ".parquet", orders.polars.write_parquet)


@job
def write_npz(orders):
    rows, path = from_arrays(orders.matrix), orders.folder / "written.npz"
    return {
        "feedline": lambda: rows.write(path),
        "numpy": lambda: np.savez(path, **orders.matrix) or orders.rows,
    }


def command(name, paths, program):
    def run(*arguments):
        return subprocess.run(
            [sys.executable, *arguments, *paths], check=True, stdout=subprocess.DEVNULL
        ).returncode

    return {
        "feedline": lambda: run("-m", "feedline.cli", name),
        "polars": lambda: run("-c", f"import sys, polars; _, *paths = sys.argv; {program}"),
    }


_SCAN = "polars.scan_csv(paths[0], try_parse_dates=True)"


@job
def command_head(orders):
    return command("head", [orders.file(".csv")], f"print({_SCAN}.head(10).collect())")


@job
def command_inspect(orders):
    return command("inspect", [orders.file(".csv")], f"print({_SCAN}.describe())")


@job
def command_convert(orders):
    paths = [orders.file(".csv"), orders.folder / "converted.parquet"]
    return command("convert", paths, f"{_SCAN}.sink_parquet(paths[1])")
