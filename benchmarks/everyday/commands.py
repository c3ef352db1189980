"""Writing files, and the `feedline` command as a whole process."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
from encoding import sparse_features
from jobs import job, python_job

from feedline.core import from_arrays


def writing(orders, rows, suffix, **peers):
    """Only feedline waits until the disk has the file, and then puts it in place in one step."""

    def run(name, write):
        # Each replaces a file of its own, or it would wait for the disk to store another's.
        path = orders.folder / f"written-by-{name}{suffix}"
        return lambda: write(path) or orders.rows

    writers = {"feedline": from_arrays(rows).write, **peers}
    return {name: run(name, write) for name, write in writers.items()}


@job
def write_csv(orders):
    return writing(orders, orders.polars, ".csv", polars=orders.polars.write_csv)


@job
def write_jsonl(orders):
    return writing(orders, orders.polars, ".jsonl", polars=orders.polars.write_ndjson)


@job
def write_parquet(orders):
    return writing(orders, orders.polars, ".parquet", polars=orders.polars.write_parquet)


@job
def write_arrow(orders):
    return writing(orders, orders.polars, ".arrow", polars=orders.polars.write_ipc)


@job
def write_npy(orders):
    x = orders.matrix["x"]
    return writing(orders, {"x": x}, ".npy", numpy=lambda path: np.save(path, x))


def flushed(write):
    """Return a writer that is as safe as feedline's, to show what that safety costs."""

    def write_safely(path):
        write(draft := path.with_stem("draft"))
        with open(draft, "rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)

    return write_safely


@job
def write_arrow_flushed(orders):
    return writing(orders, orders.polars, ".arrow", polars=flushed(orders.polars.write_ipc))


@job
def write_npy_flushed(orders):
    x = orders.matrix["x"]
    return writing(orders, {"x": x}, ".npy", numpy=flushed(lambda path: np.save(path, x)))


@job
def write_npz(orders):
    return writing(orders, orders.matrix, ".npz", numpy=partial(np.savez, **orders.matrix))


@python_job
def write_libsvm(orders):
    from sklearn.datasets import dump_svmlight_file

    x, y = sparse_features(orders), orders.matrix["y"]
    peers = {"scikit-learn": lambda path: dump_svmlight_file(x, y, str(path))}
    return writing(orders, {"features": x, "label": y}, ".libsvm", **peers)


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


@job
def command_bench(orders):
    program = (
        "import numpy; rows = polars.read_csv(paths[0], try_parse_dates=True); "
        "columns = [column.to_numpy() for column in rows]; "
        "order = numpy.random.permutation(len(rows)); "
        "all([c[order[i : i + 1024]] for c in columns] for i in range(0, len(rows), 1024))"
    )
    return command("bench", [orders.file(".csv")], program)


@job
def command_fake(orders):
    schema, out = orders.folder / "schema.json", orders.folder / "fake.csv"
    schema.write_text('{"id": "int64", "price": "float64", "customer": "str"}')
    program = (
        "import numpy; rng, n = numpy.random.default_rng(0), int(paths[3]); "
        "polars.DataFrame({'id': rng.integers(0, 100, n), 'price': rng.random(n), "
        "'customer': 'c' + polars.Series(rng.integers(0, 10**6, n)).cast(str)}).write_csv(paths[1])"
    )
    return command("fake", [schema, out, "--rows", str(orders.rows)], program)
