"""Time feedline beside its peers on the same work.

    python race.py [WORKLOAD ...] [--data DIR] [--only NAME,...] [--rounds 3] [--python PEER=EXE]

The files of workloads.py are written to DIR if they are not there yet.
Each run is a new process and the contenders take turns.
Imports and in-memory inputs are set up before the clock starts; opening files is timed.
Contenders must agree on their tally, and feedline's output is checked in full, or the race fails.
Memory is the main process's own, without workers or page cache.
A contender named limit-* does only the unavoidable part of the job and is no peer.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from registry import CHECKS, RACES
from workloads import write_missing

# Peers must not look for cloud credentials, hubs or telemetry endpoints.
OFFLINE = {
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}
HERE = Path(__file__).parent
for file in sorted(HERE.glob("races_*.py")):
    importlib.import_module(file.stem)


def private_mib():
    """Resident memory that no file backs: the page cache is not charged to a reader."""
    _, resident, shared, *_ = Path("/proc/self/statm").read_text().split()
    return (int(resident) - int(shared)) * os.sysconf("SC_PAGE_SIZE") / 2**20


def watch_memory(samples):
    while True:
        time.sleep(0.02)
        samples.append(private_mib())


def run_here(data, workload, name):
    if name == "check":
        CHECKS[workload](data, workload)
        print("{}")
        return
    try:
        job = RACES[workload][name](data)
    except ImportError as error:
        print(json.dumps({"missing": str(error)}))
        return
    samples = [private_mib()]
    threading.Thread(target=watch_memory, args=[samples], daemon=True).start()
    start = time.perf_counter()
    tally = job()
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "mib": max(samples) - samples[0], "tally": tally}))


def run_apart(python, data, workload, name):
    command = [python, __file__, workload, "--data", str(data), "--child", name]
    with tempfile.TemporaryDirectory() as cache:  # no run profits from an earlier one's index
        env = os.environ | OFFLINE | {"XDG_CACHE_HOME": cache}
        done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        return {
            "missing": "failed: " + (done.stderr.strip().splitlines() or ["no message"])[-1][:160]
        }
    return json.loads(done.stdout.splitlines()[-1])


def race(data, workload, only=None, rounds=3, pythons=None):
    """Return {contender: (median seconds, peak MiB added)} and print the table."""
    runs = {name: [] for name in RACES[workload] if not only or name in only}
    # The first round is not counted: it brings the files and the libraries into the page cache.
    for counted in [False] + [True] * rounds:
        for name in list(runs):
            python = (pythons or {}).get(name.split("-")[0], sys.executable)
            result = run_apart(python, data, workload, name)
            if "missing" in result and name == "feedline":
                raise SystemExit(f"{workload}: feedline did not run ({result['missing']})")
            if "missing" in result:
                print(f"{workload:16} {name:18} not run ({result['missing']})", flush=True)
                del runs[name]
            elif counted:
                runs[name].append(result)
    tallies = {n: r[0]["tally"] for n, r in runs.items() if not n.startswith("limit")}
    if len({json.dumps(t) for t in tallies.values()}) > 1:
        raise SystemExit(f"{workload}: contenders disagree: {tallies}")
    if "feedline" in runs and (fault := run_apart(sys.executable, data, workload, "check")):
        raise SystemExit(f"{workload}: feedline's output is wrong ({fault['missing']})")
    table = {
        name: (statistics.median(r["seconds"] for r in results), max(r["mib"] for r in results))
        for name, results in runs.items()
    }
    for name, (seconds, mib) in sorted(table.items(), key=lambda item: item[1]):
        ratio = (
            f"{seconds / table['feedline'][0]:8.2f}x feedline's time" if "feedline" in table else ""
        )
        print(f"{workload:16} {name:18} {seconds:8.3f} s {mib:7.0f} MiB {ratio}", flush=True)
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=HERE / "data")
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--only", type=lambda text: text.split(","))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--python", action="append", default=[], metavar="PEER=EXE")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        run_here(args.data, args.workloads[0], args.child)
    else:
        write_missing(args.data)
        for workload in args.workloads or RACES:
            race(
                args.data, workload, args.only, args.rounds, dict(p.split("=") for p in args.python)
            )
