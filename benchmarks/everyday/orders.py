"""The input of every job: a shop's orders, with text, gaps and timestamps, in many formats."""

from functools import cached_property

import numpy as np
import polars as pl
from jobs import arrays_of

from feedline.core import from_arrays

NUMBERS = ["price", "weight", "quantity", "discount"]
WORDS = ["city", "customer"]
SMALL_FILES = 200

_CITIES = ["Oslo", "Lima", "São Paulo", "Kraków", "Accra", "Washington, D.C.", "Hanoi", "Perth"]
_NOTE = "leave at the door please call first gift wrap fragile no rush ring twice"


class Orders:
    """Each form of the table is made on first use."""

    def __init__(self, rows, folder):
        self.rows, self.folder = rows, folder
        folder.mkdir()

    @cached_property
    def polars(self):
        rng, rows = np.random.default_rng(self.rows), self.rows
        notes = [" ".join(rng.choice(_NOTE.split(), rng.integers(1, 12))) for _ in range(2000)]
        seconds = rng.integers(1, 60, rows).cumsum() * np.timedelta64(1, "s")
        frame = pl.DataFrame(
            {
                "id": np.arange(rows),
                "placed": np.datetime64("2024-03-01", "us") + seconds,
                "customer": np.char.mod("c%06d", rng.integers(0, rows // 10, rows)),
                "city": rng.choice(_CITIES, rows),
                "note": pl.Series(notes).gather(rng.integers(0, len(notes), rows)),
                "product": rng.zipf(1.3, rows) % 20_000,
                "price": rng.lognormal(3, 1, rows).round(2),
                "weight": rng.gamma(2, 0.7, rows).round(3),
                "quantity": rng.integers(1, 9, rows),
                "discount": rng.random(rows).round(2),
                "returned": rng.integers(0, 2, rows),
            }
        )
        return frame.with_columns(
            pl.when(pl.Series(rng.random(rows) > 0.07)).then(name)
            for name in ("city", "note", "weight", "discount")
        )

    @cached_property
    def pandas(self):
        return self.polars.to_pandas()

    @cached_property
    def arrow(self):
        return self.polars.to_arrow()

    @cached_property
    def columns(self):
        """NumPy arrays, with text as Python objects."""
        return arrays_of(self.polars.with_columns(pl.col(pl.String).fill_null("")))

    @cached_property
    def dataset(self):
        return from_arrays(self.columns)

    @cached_property
    def matrix(self):
        """What a model takes: `x` and `y`."""
        x = np.random.default_rng(0).random((self.rows, 20), np.float32)
        return {"x": x, "y": self.columns["returned"]}

    @cached_property
    def tokens(self):
        """An array for each row, most of them short."""
        rng = np.random.default_rng(0)
        ends = rng.lognormal(3.5, 0.7, self.rows).astype(int).clip(1, 250).cumsum()
        return np.split(rng.integers(1, 30_000, ends[-1], np.int32), ends[:-1])

    @cached_property
    def records(self):
        """A dict for each row."""
        return self.polars.select("id", "placed", "customer", "price", "quantity").to_dicts()

    def file(self, suffix):
        path = self.folder / f"orders{suffix}"
        if not path.exists():
            _write(self.polars, path)
        return path

    def small_files(self, suffix):
        """Return a folder in which the rows are divided among many files."""
        folder = self.folder / f"parts-{suffix[1:]}"
        if not folder.exists():
            folder.mkdir()
            size = max(self.rows // SMALL_FILES, 30)
            for number, part in enumerate(self.polars.iter_slices(size)):
                _write(part, folder / f"{number:03}{suffix}")
        return folder


def _write(frame, path):
    if path.suffix == ".gz":
        frame.write_csv(path, compression="gzip")
    elif path.suffix == ".txt":
        path.write_text("\n".join(frame["note"].fill_null("none")) + "\n")
    else:
        writers = {".csv": "csv", ".parquet": "parquet", ".jsonl": "ndjson", ".arrow": "ipc"}
        getattr(frame, f"write_{writers[path.suffix]}")(path)
