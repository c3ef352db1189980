"""How the CSV path behaves as data, memory, threads and kernels change.

    python scaling.py [STUDY ...] [--data DIR]

rows         csv-train on dense.csv and on ten times its rows
first-batch  the time to the first batch, in order and shuffled
cold         an epoch with the file not in the page cache
threads      one thread against two, and each set of kernels
serial       the CPU time of the consumer's thread for a million rows in memory
accuracy     one epoch of SGD on 64 files sorted by label, under each kind of shuffle
memory       ten seconds of an epoch on a file a third larger than the machine's memory. It needs
             that much free disk for some minutes, so it is only run if named.

Each figure is the median of three new processes; those of `memory` are of one. They are saved in
results.json, except that `serial` and `accuracy` only print theirs.
"""

import argparse
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
from race import private_mib
from races_csv import BATCH, FLOATS
from results import RESULTS, rounded, save, versions
from workloads import write_missing, written

from feedline.core import from_arrays
from feedline.csv import read_csv
from feedline.parse import simd

TYPES = {"label": np.int64} | dict.fromkeys(FLOATS, np.float32)
SHUFFLES = {"in order": None, "`shuffle()`": {}, "`shuffle(block_rows=4096)`": {"block_rows": 4096}}


def batches(path, shuffle, size=BATCH, **options):
    ds = read_csv(path, **{"types": TYPES} | options).stack("x", FLOATS, np.float32)
    return (ds if shuffle is None else ds.shuffle(**shuffle)).batch(size)


def run_here(path, shuffle, options, most_batches=None, most_seconds=None, cold=False):
    if cold:
        with open(path) as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before = peak = private_mib()
    rows, start = 0, time.perf_counter()
    for number, batch in enumerate(islice(batches(path, shuffle, **options), most_batches)):
        rows += len(batch["label"])
        peak = peak if number % 50 else max(peak, private_mib())
        if most_seconds and time.perf_counter() - start > most_seconds:
            break
    print(json.dumps([time.perf_counter() - start, peak - before, rows]))


def measure(path, shuffle, options=None, kernels="", rounds=3, **settings):
    command = [sys.executable, __file__, "--child"]
    command.append(json.dumps([[str(path), shuffle, options or {}], settings]))
    environment = os.environ | {"FEEDLINE_SIMD": kernels}
    if not settings.get("cold"):
        subprocess.check_output(command, env=environment)
    runs = [json.loads(subprocess.check_output(command, env=environment)) for _ in range(rounds)]
    seconds, mib, rows = map(statistics.median, zip(*runs, strict=True))
    if "most_seconds" in settings:
        return {"rows_per_second": rounded(rows / seconds), "mib": round(mib)}
    return {"seconds": rounded(seconds), "mib": round(mib)}


def repeated(source, times, path):
    def write(draft):
        header, _, body = source.read_bytes().partition(b"\n")
        with draft.open("wb") as file:
            file.writelines([header + b"\n", *[body] * times])

    return written(path, write)


def sizes(data):
    tenfold = repeated(data / "dense.csv", 10, data / "dense-10.csv")
    return [("1,000,000 rows", data / "dense.csv"), ("10,000,000 rows", tenfold)]


def rows(data):
    for size, path in sizes(data):
        yield size, measure(path, {})


def first_batch(data):
    for size, path in sizes(data):
        yield f"{size}, in order", measure(path, None, most_batches=1)
        yield f"{size}, shuffled", measure(path, {}, most_batches=1)
        saved = {"index": f"{path}.index"}
        yield f"{size}, shuffled, with a saved index", measure(path, {}, saved, most_batches=1)


def cold(data):
    for name, shuffle in SHUFFLES.items():
        yield name, measure(data / "dense.csv", shuffle, cold=True)


def threads(data):
    for kernels in simd.available():
        for count in (1, 2):
            figure = measure(data / "dense.csv", {}, {"threads": count}, kernels)
            yield f"{kernels}, `threads={count}`", figure


def memory(data):
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    times = installed * 4 // 3 // (data / "dense.csv").stat().st_size + 1
    with tempfile.TemporaryDirectory(dir=data) as folder:
        path = repeated(data / "dense.csv", times, Path(folder, "large.csv"))
        saved, once = {"index": f"{path}.index"}, {"rounds": 1, "cold": True}
        label = f"saving the index of {path.stat().st_size / 1e9:.0f} GB"
        yield label, measure(path, {}, saved, most_batches=1, **once)
        for name, shuffle in SHUFFLES.items():
            yield name, measure(path, shuffle, saved, most_seconds=10, **once)


def serial(data):
    """No number of cores makes an epoch shorter than this."""
    rng = np.random.default_rng(0)
    table = from_arrays({"x": rng.random((10**6, 28), np.float32), "label": np.arange(10**6)})
    for name in list(SHUFFLES)[1:]:
        epochs, seconds = table.shuffle(**SHUFFLES[name]).batch(BATCH), []
        for _ in range(15):
            start = time.thread_time()
            for _ in epochs:
                pass
            seconds.append(time.thread_time() - start)
        print(f"{name:28} {statistics.median(seconds) * 1000:.1f} ms on the consumer's thread")


def accuracy(data):
    """Logistic regression on the first 900,000 rows of dense.csv, scored on the others."""
    if not (path := data / "sorted").exists():
        header, *lines = (data / "dense.csv").read_bytes().splitlines(keepends=True)
        lines = sorted(lines[:900_000], key=lambda line: line[0])
        (partial := data / "sorted.partial").mkdir(exist_ok=True)
        for number, part in enumerate(np.array_split(np.arange(len(lines)), 64)):
            text = header + b"".join(lines[part[0] : part[-1] + 1])
            (partial / f"{number:02}.csv.gz").write_bytes(gzip.compress(text, 1))
        partial.rename(path)
    test = read_csv(data / "dense.csv", types=TYPES).skip(900_000).stack("x", FLOATS).to_arrays()
    shuffles = SHUFFLES | {"buffer_size=10000": {"buffer_size": 10_000}}
    shuffles |= {f"chunks={count}": {"chunks": count} for count in (1, 4, 16, 64)}
    for name, shuffle in shuffles.items():
        scores = []
        for seed in range(1 if shuffle is None else 5):
            weights, bias = np.zeros(len(FLOATS), np.float32), 0.0
            for batch in batches(path, None if shuffle is None else shuffle | {"seed": seed}, 256):
                errors = 1 / (1 + np.exp(-(batch["x"] @ weights + bias))) - batch["label"]
                weights -= 0.5 * errors @ batch["x"] / len(errors)
                bias -= 0.5 * errors.mean()
            scores.append(np.mean((test["x"] @ weights + bias > 0) == test["label"]))
        print(
            f"{name:28} accuracy {np.mean(scores):.3f}, from {min(scores):.3f} to {max(scores):.3f}"
        )


def run_study(name, study, results):
    figures = {}
    for label, figure in study:
        print(f"{name:12} {label:48} {figure}", flush=True)
        figures[label] = figure
    if figures:
        save(results, "scaling", name, {"versions": versions(), "figures": figures})


if __name__ == "__main__":
    studies = [rows, first_batch, cold, threads, serial, accuracy, memory]
    by_name = {study.__name__.replace("_", "-"): study for study in studies}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(by_name)[:-1])
    parser.add_argument("--data", type=Path, default=Path(__file__).parent / "data")
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        run_here(*args.child[0], **args.child[1])
    else:
        write_missing(args.data)
        for name in args.studies:
            run_study(name, by_name[name](args.data) or (), args.results)
