"""Time everyday jobs beside the fastest usual way, on a tiny input and a large one.

    python benchmarks/everyday [JOB ...] [--sizes tiny,large] [--json FILE] [--cpu] [--growth]

A JOB is a name or a pattern such as "read_*". The table is sorted by the ratio of the fastest
peer's time to feedline's, so the losses come first. All contenders must give equally many rows.
With --growth, feedline runs alone, on the large input and on a tenth of it, and the table also has
the most memory that Python and NumPy held at once. Arrow's buffers and workers are not counted.

This is a wide look for slow spots, in one warm process. race.py has the careful races, each in a
new process and with every value checked.
"""

import argparse
import fnmatch
import json
import resource
import statistics
import sys
import tempfile
import time
import tracemalloc
from functools import cache
from pathlib import Path

import access  # noqa: F401
import commands  # noqa: F401
import encoding  # noqa: F401
import images  # noqa: F401
import named_datasets  # noqa: F401
import preprocessing  # noqa: F401
import record_files  # noqa: F401
import sources  # noqa: F401
import stages  # noqa: F401
import user_code  # noqa: F401
from jobs import JOBS, rows_in
from orders import Orders

# Its last jobs start a Ray node, which would slow any job after them.
import loaders  # noqa: F401  # isort: skip

TINY_ROWS, LEAST_ROUNDS, MOST_ROUNDS = 150, 3, 200


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def median_seconds(runs, clock, budget):
    """Return each run's median time. They take turns, so that a busy machine slows all alike."""
    times, deadline = {name: [] for name in runs}, time.perf_counter() + budget
    for number in range(MOST_ROUNDS):
        if number >= LEAST_ROUNDS and time.perf_counter() > deadline:
            break
        for name, run in runs.items():
            start = clock()
            rows_in(run())
            times[name].append(clock() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def peak_mib(run):
    tracemalloc.start()
    try:
        rows_in(run())
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def against_peers(job, size, orders, measure):
    rows = TINY_ROWS if size == "tiny" else job.large_rows
    runs = job.contenders(orders(rows))
    counts = {name: rows_in(run()) for name, run in runs.items()}
    if len(set(counts.values())) > 1:
        raise SystemExit(f"{job.name}: the contenders give different numbers of rows: {counts}")
    seconds = measure(runs)
    own, peer = seconds.pop("feedline"), min(seconds, key=seconds.get)
    result = {"job": job.name, "size": size, "rows": rows, "seconds": own, "against": peer}
    return result | {"their_seconds": seconds[peer], "ratio": seconds[peer] / own}


def against_a_tenth(job, orders, measure):
    rows = {"all": job.large_rows, "a tenth": job.large_rows // 10}
    runs = {name: job.contenders(orders(count))["feedline"] for name, count in rows.items()}
    seconds = measure(runs)
    result = {"job": job.name, "rows": job.large_rows, "seconds": seconds["all"]}
    result |= {"against": "a tenth", "their_seconds": seconds["a tenth"]}
    result |= {"mib": peak_mib(runs["all"]), "their_mib": peak_mib(runs["a tenth"])}
    return result | {"ratio": seconds["all"] / seconds["a tenth"]}


def as_line(result):
    line = (
        f"{result['job']:28} {result['rows']:9,} rows {result['seconds'] * 1e3:10.3f} ms   "
        f"{result['against']:13} {result['their_seconds'] * 1e3:10.3f} ms {result['ratio']:8.2f}x"
    )
    if "mib" in result:
        line += f" {result['mib']:8.1f} MiB against {result['their_mib']:.1f}"
    return line


def sweep(args, folder):
    orders = cache(lambda rows: Orders(rows, folder / str(rows)))
    clock = cpu_seconds if args.cpu else time.perf_counter

    def measure(runs):
        return median_seconds(runs, clock, args.seconds)

    for job in JOBS:
        if job.name in args.skip or not any(fnmatch.fnmatch(job.name, p) for p in args.jobs):
            continue
        if args.growth:
            yield against_a_tenth(job, orders, measure)
        else:
            yield from (against_peers(job, size, orders, measure) for size in args.sizes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["*"])
    parser.add_argument("--skip", nargs="+", default=[], metavar="JOB")
    parser.add_argument("--sizes", type=lambda text: text.split(","), default=["tiny", "large"])
    parser.add_argument("--seconds", type=float, default=0.5, help="for each job and size")
    parser.add_argument("--cpu", action="store_true", help="take CPU time, for a busy machine")
    parser.add_argument("--growth", action="store_true")
    parser.add_argument("--json", type=Path)
    args, results = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        for result in sweep(args, Path(folder)):
            print(as_line(result), file=sys.stderr)
            results.append(result)
    results.sort(key=lambda result: result["ratio"], reverse=args.growth)
    print(*map(as_line, results), sep="\n")
    if args.json:
        args.json.write_text("[\n" + ",\n".join(map(json.dumps, results)) + "\n]\n")


if __name__ == "__main__":
    main()
