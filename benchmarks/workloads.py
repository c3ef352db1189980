"""Write the benchmark files: python workloads.py DIR [SCALE]. Needs NumPy only.

dense.csv    label + 28 floats, the shape of the HIGGS table
clicks.csv   label + 13 counts + 26 hashed categories with gaps, the shape of the Criteo logs
reviews.csv  id, label and quoted text holding commas, quotes, line breaks and accents
dense.csv.gz dense.csv, gzip level 6
doubles.csv  as dense.csv, with all 17 digits, as pandas writes doubles
wide.csv     label + 1,999 floats
parts/       dense.csv in 5,000 files
"""

import csv
import gzip
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

ROWS = {"dense": 1_000_000, "clicks": 1_000_000, "reviews": 500_000}
ROWS |= {"doubles": 500_000, "wide": 10_000}
STEP, PARTS = 50_000, 5_000


def dense(
    rng: np.random.Generator, start: int, count: int, width: int = 28, style: str = "%.7g"
) -> list[str]:
    line = "%d," + ",".join([style] * width) + "\n"
    values = rng.standard_normal((count, width))
    labels = (values[:, :4].sum(axis=1) > 0).tolist()
    return [line % (label, *row) for label, row in zip(labels, values.tolist(), strict=False)]


def clicks(rng: np.random.Generator, start: int, count: int) -> list[str]:
    columns = [rng.integers(0, 2, count).astype(str).tolist()]
    for j in range(39):
        if j < 13:
            cells = [str(v) for v in rng.lognormal(j % 5, 1.5, count).astype(int).tolist()]
        else:
            ranks = rng.zipf(1.2, count) % 10 ** (1 + j % 6)
            cells = [
                f"{(v * 2654435761 + j * 40503 + 0xABCDEF) % 2**32:08x}" for v in ranks.tolist()
            ]
        for gap in np.flatnonzero(rng.random(count) < 0.15 * (j % 3)).tolist():
            cells[gap] = ""
        columns.append(cells)
    return [",".join(row) + "\n" for row in zip(*columns, strict=False)]


def reviews(rng: np.random.Generator, start: int, count: int) -> list[str]:
    words = np.array(
        [
            "the",
            "a",
            "film",
            "was",
            "good,",
            "bad.",
            "plot",
            '"great"',
            "café",
            "naïve",
            "acting",
            "and",
            "of",
            "to",
            "really",
            "slow",
            "ending",
            "well.\n",
        ]
    )
    lines = []
    for i in range(count):
        text = " ".join(words[rng.integers(0, len(words), rng.integers(10, 120))].tolist())
        lines.append(f'{start + i},{i % 5},"' + text.replace('"', '""') + '"\n')
    return lines


TABLES = {
    "dense": (dense, ["label", *(f"f{j}" for j in range(28))]),
    "clicks": (clicks, ["label", *(f"i{j}" for j in range(13)), *(f"c{j}" for j in range(26))]),
    "reviews": (reviews, ["id", "label", "text"]),
    "doubles": (partial(dense, style="%r"), ["label", *(f"f{j}" for j in range(28))]),
    "wide": (partial(dense, width=1999), ["label", *(f"f{j}" for j in range(1999))]),
}


def write_all(folder: Path, scale: float = 1.0) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, (make, header) in TABLES.items():
        rng, rows = np.random.default_rng(0), int(ROWS[name] * scale)
        with open(folder / f"{name}.csv", "w", encoding="utf-8", newline="") as out:
            csv.writer(out, lineterminator="\n").writerow(header)
            for start in range(0, rows, STEP):
                out.writelines(make(rng, start, min(STEP, rows - start)))
    with (
        open(folder / "dense.csv", "rb") as plain,
        gzip.open(folder / "dense.csv.gz", "wb", 6) as out,
    ):
        shutil.copyfileobj(plain, out)
    header, *lines = (folder / "dense.csv").read_bytes().splitlines(keepends=True)
    (folder / "parts").mkdir(exist_ok=True)
    for part in range(PARTS):
        own = lines[len(lines) * part // PARTS : len(lines) * (part + 1) // PARTS]
        (folder / "parts" / f"{part:04}.csv").write_bytes(b"".join([header, *own]))
    (folder / "complete").touch()


def written(path: Path, write: Callable[[Path], object]) -> Path:
    """Return the path of a file that few races need, which is written on first use."""
    if not path.exists():
        write(draft := path.with_name(f"{path.name}.draft"))
        draft.rename(path)
    return path


def write_missing(folder: Path) -> None:
    if not (folder / "complete").exists():
        print(f"writing the benchmark files (1.7 GB) to {folder}", flush=True)
        write_all(folder)


if __name__ == "__main__":
    write_all(Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 1.0)
