"""Time feedline beside its peers on the same work, and save the medians in results.json.

races.toml says what each race does. Its files are written to the data folder on first use.
feedline's output is checked in full, and all contenders must agree on their tally.
Each run is a new process and the contenders take turns. A peer that is far behind the fastest
peer after the first round is not run again.
Imports and in-memory inputs are set up before the clock starts; opening files is timed.
Memory is the main process's own, without workers or page cache.
A contender named limit-* is there for scale, and is no peer.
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
import tomllib
from pathlib import Path

from registry import CHECKS, RACES
from results import RESULTS, rounded, save, versions
from workloads import write_missing

# Peers must not look for cloud credentials, hubs or telemetry endpoints.
OFFLINE = {
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}
FAR_BEHIND = 1.5
HERE = Path(__file__).parent
KINDS = tomllib.loads((HERE / "races.toml").read_text("utf-8"))
JOBS = {name: job for jobs in KINDS.values() for name, job in jobs.items()}
for file in sorted(HERE.glob("races_*.py")):
    importlib.import_module(file.stem)


class RaceError(Exception):
    """feedline failed, or its output is wrong."""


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
    mib = max(samples) - samples[0]
    print(json.dumps({"seconds": seconds, "mib": mib, "tally": tally, "versions": versions()}))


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


def peers_in(contenders):
    return [name for name in contenders if name != "feedline" and not name.startswith("limit-")]


def take_turns(workload, args):
    """Return the runs of each contender that could be run."""
    runs, started = {}, time.perf_counter()
    running = [name for name in RACES[workload] if not args.only or name in args.only]
    for _ in range(args.rounds):
        for name in running:
            python = dict(args.python).get(name.split("-")[0], sys.executable)
            result = run_apart(python, args.data, workload, name)
            if "missing" not in result:
                runs.setdefault(name, []).append(result)
            elif name == "feedline":
                raise RaceError(f"feedline did not run ({result['missing']})")
            else:
                print(f"{workload:18} {name:18} not run ({result['missing']})", flush=True)
        best = {name: min(run["seconds"] for run in runs[name]) for name in peers_in(runs)}
        limit = FAR_BEHIND * min(best.values(), default=0)
        running = [name for name in runs if best.get(name, 0) <= limit]
        if time.perf_counter() - started > args.seconds:
            break
    return runs


def summary(runs):
    """Return a race's entry in the results file."""
    table = {
        name: {
            "seconds": rounded(statistics.median(run["seconds"] for run in own)),
            "mib": round(max(run["mib"] for run in own)),
            "rounds": len(own),
        }
        for name, own in runs.items()
    }
    used = {name: number for own in runs.values() for name, number in own[0]["versions"].items()}
    entry = {"versions": used, "contenders": table}
    if "feedline" in table and (peers := peers_in(table)):
        peer = min(peers, key=lambda name: table[name]["seconds"])
        ratio = table[peer]["seconds"] / table["feedline"]["seconds"]
        entry |= {"peer": peer, "ratio": rounded(ratio)}
    return entry


def race(workload, args):
    # An untimed run comes first, so that no contender has to fetch the files from the disk.
    if args.skip_checks:
        run_apart(sys.executable, args.data, workload, "feedline")
    elif fault := run_apart(sys.executable, args.data, workload, "check"):
        raise RaceError(f"the check of feedline's output {fault['missing']}")
    runs = take_turns(workload, args)
    tallies = {name: own[0]["tally"] for name, own in runs.items() if not name.startswith("limit-")}
    if len(set(map(json.dumps, tallies.values()))) > 1:
        raise RaceError(f"the contenders disagree: {tallies}")
    entry = summary(runs)
    for name, own in sorted(entry["contenders"].items(), key=lambda item: item[1]["seconds"]):
        ratio = f"{entry['ratio']:8.2f}x feedline's time" if name == entry.get("peer") else ""
        print(f"{workload:18} {name:18} {own['seconds']:8.3f} s {own['mib']:6} MiB {ratio}")
    # A run that lacks the peers must not replace one that had them.
    if "peer" in entry or ("feedline" in runs and not peers_in(RACES[workload])):
        save(args.results, "races", workload, entry)


def arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("races", nargs="*", default=list(JOBS), help="by default, all of races.toml")
    add("--data", type=Path, default=HERE / "data", help="the folder of the files")
    add("--results", type=Path, default=RESULTS, help="the file to save the medians in")
    add("--only", type=lambda text: text.split(","), help="the contenders, with commas between")
    add("--rounds", type=int, default=5, help="with 0, feedline's output is only checked")
    add("--seconds", type=float, default=60, help="a race begins no new round after this long")
    add("--skip-checks", action="store_true", help="if --rounds 0 has just made them")
    add("--python", type=lambda text: text.split("="), action="append", default=[], help="PEER=EXE")
    add("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := [name for name in args.races if name not in JOBS]:
        parser.error(f"races.toml has no race named {unknown[0]}")
    return args


def main(args):
    write_missing(args.data)
    failures = []
    for workload in args.races:
        print(f"{workload}: {JOBS[workload]}", flush=True)
        try:
            race(workload, args)
        except RaceError as error:
            failures.append(f"{workload}: {error}")
            print(failures[-1], flush=True)
    if failures:
        raise SystemExit("\n".join(["These races failed:", *failures]))


if __name__ == "__main__":
    if (args := arguments()).child:
        run_here(args.data, args.races[0], args.child)
    else:
        main(args)
