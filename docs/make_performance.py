"""Write the tables of performance.md, and its chart, from the results files in benchmarks/.

Run it after the races: python docs/make_performance.py
"""

import json
import math
import re
import statistics
import tomllib
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent
KINDS = tomllib.loads((DOCS.parent / "benchmarks" / "races.toml").read_text("utf-8"))
RESULTS = json.loads((DOCS.parent / "benchmarks" / "results.json").read_text("utf-8"))
RACES, STUDIES = RESULTS["races"], RESULTS["scaling"]
SWEEP = json.loads((DOCS.parent / "benchmarks" / "everyday" / "results.json").read_text("utf-8"))
LATEST = max(entry["date"] for entry in RACES.values())
# Contenders that are not named here are shown as the races name them.
NAMES = {
    "dali": "DALI",
    "duckdb": "DuckDB",
    "limit-click": "importing Click",
    "limit-start": "the first batch of a new epoch",
    "limit-whole-epoch": "the whole epoch",
    "numpy": "NumPy",
    "opencv": "OpenCV",
    "polars": "Polars",
    "polars-stream": "Polars, streaming",
    "pyarrow-batch": "pyarrow",
    "python": "Python",
    "sagemaker": "SageMaker",
    "scipy": "SciPy",
    "sklearn": "scikit-learn",
    "tensorflow": "TensorFlow",
    "tfds": "TFDS",
    "torch": "PyTorch",
    "torch-by-hand": "PyTorch",
    "torch-dataloader": "PyTorch",
    "trl": "TRL",
    "webdataset": "WebDataset",
}
WIDTH, LEFT, RIGHT, TOP, STEP = 800, 205, 765, 62, 35
TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]
STYLE = """<style>
text { font: 13px sans-serif; fill: #1f2328 } .note { font-size: 11px; fill: #59636e }
rect { fill: #ffffff } line { stroke: #e1e4e8 } .even { stroke: #1f2328 }
.win { fill: #0969da } .loss { fill: #d1570a } circle { fill-opacity: 0.75 }
@media (prefers-color-scheme: dark) {
text { fill: #f0f6fc } .note { fill: #9ea7b3 }
rect { fill: #0d1117 } line { stroke: #2a313c } .even { stroke: #f0f6fc }
.win { fill: #58a6ff } .loss { fill: #ffa657 }
}
</style>"""


def two_digits(number):
    """The machine's noise would hide a third."""
    number = float(f"{number:.2g}")
    return f"{number:,.{max(0, 1 - math.floor(math.log10(number)))}f}"


def ratio_of(entry):
    # A narrow loss is not rounded up to a tie.
    return two_digits(min(entry["ratio"], 0.99) if entry["ratio"] < 1 else entry["ratio"]) + "×"


def measured(figure):
    units = {"seconds": "s", "rows_per_second": "rows/s"}
    parts = [f"{two_digits(figure[key])} {unit}" for key, unit in units.items() if key in figure]
    return ", ".join(parts + ([f"{figure['mib']:,} MiB"] if "mib" in figure else []))


def table(header, rows):
    lines = ["| " + " | ".join(row) + " |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def mark(entry):
    return " †" if entry["date"] < LATEST else ""


def race_row(name, job):
    entry = RACES[name]
    others = dict(entry["contenders"])
    ours, peer = measured(others.pop("feedline")), entry.get("peer", next(iter(others), ""))
    theirs = NAMES.get(peer, peer) + (f": {measured(others[peer])}" if peer in others else "")
    ratio = ratio_of(entry) if "ratio" in entry else ""
    return [f"`{name}`{mark(entry)}", job, ours, theirs, ratio]


def race_tables():
    header, sections = ["race", "job", "feedline", "against", "ratio"], []
    for kind, jobs in KINDS.items():
        if rows := [race_row(name, job) for name, job in jobs.items() if name in RACES]:
            sections.append(f"### {kind}\n\n{table(header, rows)}")
    return "\n\n".join(sections)


def study_table(name):
    entry = STUDIES[name]
    rows = [[label, measured(figure)] for label, figure in entry["figures"].items()]
    return table([f"`{name}`{mark(entry)}", "feedline"], rows)


def milliseconds(seconds):
    return f"{two_digits(seconds * 1e3)} ms"


def sweep_table():
    def row(size):
        jobs = [job for job in SWEEP if job["size"] == size]
        ratios = [job["ratio"] for job in jobs]
        gaps = [job["seconds"] - job["their_seconds"] for job in jobs if job["ratio"] < 1]
        won, doubled = (sum(ratio >= least for ratio in ratios) for least in (1, 2))
        median = two_digits(statistics.median(ratios)) + "×"
        counts = map(str, (len(jobs), won, doubled))
        return [size, *counts, median, milliseconds(statistics.median(gaps))]

    header = ["input", "jobs", "at 1× or more", "at 2× or more", "median ratio", "median loss"]
    return table(header, [row("large"), row("tiny")])


def losses_table():
    def row(job):
        peer = NAMES.get(job["against"], job["against"])
        theirs = f"{peer}: {milliseconds(job['their_seconds'])}"
        return [f"`{job['job']}`", milliseconds(job["seconds"]), theirs, ratio_of(job)]

    losses = [job for job in SWEEP if job["size"] == "large" and job["ratio"] < 1]
    return table(["job", "feedline", "against", "ratio"], map(row, losses))


def runs_table():
    runs = {}
    for entry in [*RACES.values(), *STUDIES.values()]:
        used = runs.setdefault((entry["date"] + mark(entry), entry["machine"]), set())
        used.update(f"{name} {number}" for name, number in entry["versions"].items())
    rows = [[*run, ", ".join(sorted(used, key=str.lower))] for run, used in runs.items()]
    return table(["date", "machine", "software"], sorted(rows, reverse=True))


def page():
    """Return the page with each part between `<!-- NAME -->` and `<!-- end -->` written anew."""
    parts = {name: study_table(name) for name in STUDIES}
    parts |= {"races": race_tables(), "runs": runs_table()}
    parts |= {"sweep": sweep_table(), "losses": losses_table()}
    return re.sub(
        r"(?s)<!-- ([\w-]+) -->\n.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n\n{parts[found[1]]}\n\n<!-- end -->",
        (DOCS / "performance.md").read_text("utf-8"),
    )


def text(x, y, words, anchor="start", style=""):
    style = f' class="{style}"' if style else ""
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}"{style}>{escape(words)}</text>'


def strip(races, y, x_of):
    """Draw a dot for each race of a kind, and name the worst and the best."""
    ranked = sorted(races, key=lambda name: RACES[name]["ratio"])
    worst, best = ranked[0], ranked[-1]
    for number, name in enumerate(ranked):
        ratio = RACES[name]["ratio"]
        # Neighbours are staggered, so that none hides another.
        shift = 0 if name == best else (0, -7, 7)[number % 3]
        place = f'cx="{x_of(ratio):.1f}" cy="{y + shift}" r="4.5"'
        yield f'<circle {place} class="{"win" if ratio >= 1 else "loss"}"/>'
    # The names keep clear of the line at 1.
    right, left = x_of(max(1, RACES[best]["ratio"])) + 9, x_of(min(1, RACES[worst]["ratio"])) - 9
    yield text(right, y + 4, f"{best} {ratio_of(RACES[best])}", "start", "note")
    if worst != best:
        yield text(left, y + 4, f"{worst} {ratio_of(RACES[worst])}", "end", "note")


def chart():
    ratios = {name: entry["ratio"] for name, entry in RACES.items() if "ratio" in entry}
    kinds = {kind: [name for name in jobs if name in ratios] for kind, jobs in KINDS.items()}
    kinds = {kind: names for kind, names in kinds.items() if names}
    # The ends leave room for the names.
    low, high = min(1, *ratios.values()) / 5, max(ratios.values()) * 5
    bottom, wins = TOP + len(kinds) * STEP, sum(ratio >= 1 for ratio in ratios.values())

    def x_of(ratio):
        return LEFT + (RIGHT - LEFT) * math.log(ratio / low, high / low)

    title = "How many times as fast feedline is as the fastest other way"
    note = f"Each dot is a race: {wins} won, {len(ratios) - wins} lost. The extremes are named."
    parts = [text(16, 24, title), text(16, 42, note, style="note")]
    for tick in (tick for tick in TICKS if low <= tick <= high):
        x, style = round(x_of(tick)), ' class="even"' if tick == 1 else ""
        parts.append(f'<line x1="{x}" x2="{x}" y1="{TOP - 6}" y2="{bottom}"{style}/>')
        parts.append(text(x, bottom + 16, f"{tick}×", "middle", "" if tick == 1 else "note"))
    for number, (kind, names) in enumerate(kinds.items()):
        y = TOP + number * STEP + STEP // 2
        parts += [text(16, y + 4, kind), *strip(names, y, x_of)]
    size = f'width="{WIDTH}" height="{bottom + 28}"'
    root = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {bottom + 28}">'
    return "\n".join([root, STYLE, f'<rect {size} rx="6"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "performance.md").write_text(page(), "utf-8")
    (DOCS / "performance.svg").write_text(chart(), "utf-8")
