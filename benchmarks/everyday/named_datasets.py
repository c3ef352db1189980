"""Datasets by name, and fake rows.

Fake rows equal those of TFDS's mocks, which come from the Mersenne Twister. The peers draw whole
columns from NumPy's default generator. Only feedline waits until the disk has a prepared dataset.
"""

import tempfile

import numpy as np
import polars as pl
from jobs import BATCH, arrays_of, collated, in_order, job, python_job, shuffled

from feedline.catalog import DatasetBuilder, load
from feedline.core import read
from feedline.mocking import fake, mock_data
from feedline.schema import ClassLabel, Schema, Tensor, Timestamp

LETTERS = np.frombuffer(b" abcdefghij", "S1")


def builder_of(orders):
    class Shop(DatasetBuilder):
        schema = Schema({"x": Tensor((20,), np.float32), "y": ClassLabel(["kept", "returned"])})

        def generate(self, split, files):
            return rows_of(orders)

    return Shop


def rows_of(orders):
    return ({"x": x, "y": y} for x, y in zip(*orders.matrix.values(), strict=True))


@python_job
def prepare_dataset(orders):
    def with_feedline():
        with tempfile.TemporaryDirectory(dir=orders.folder) as folder:
            return len(load(builder, "train", folder))

    def with_numpy():
        (columns,) = collated(rows_of(orders), orders.rows)
        with tempfile.TemporaryDirectory(dir=orders.folder) as folder:
            np.savez(f"{folder}/shop.npz", **columns)
        return columns

    builder = builder_of(orders)
    return {"feedline": with_feedline, "numpy": with_numpy}


@job
def load_prepared(orders):
    builder, folder = builder_of(orders), orders.folder / "prepared"
    load(builder, "train", folder)
    np.savez(path := folder / "shop.npz", **orders.matrix)
    return {
        "feedline": lambda: load(builder, "train", folder).shuffle().batch(BATCH),
        "numpy": lambda: shuffled(dict(np.load(path))),
    }


def random_clicks(count):
    rng = np.random.default_rng(0)
    sites = rng.choice(LETTERS, (count, 20))
    sites[np.arange(20) >= rng.integers(10, 21, (count, 1))] = b""
    return {
        "age": rng.integers(0, 255, count),
        "price": rng.random(count, np.float32),
        "seen": np.datetime64("2020-01-01", "us") + rng.integers(0, 3 * 10**13, count),
        "site": sites.view("S20")[:, 0].astype("T"),
        "label": rng.integers(0, 2, count),
    }


CLICKS = {"age": int, "price": np.float32, "seen": Timestamp(), "site": str}
CLICKS["label"] = ClassLabel(["no", "yes"])


@python_job
def fake_rows(orders):
    return {
        "feedline": lambda: fake(CLICKS, orders.rows).to_arrays(),
        "numpy": lambda: random_clicks(orders.rows),
    }


@python_job
def mock_file(orders):
    """Without a mock, a test writes a file of random rows for the code that it tests."""

    def mocked():
        with mock_data(orders.rows, schemas={"clicks.csv": CLICKS}):
            return read("clicks.csv").to_arrays()

    def written():
        columns = random_clicks(orders.rows)
        pl.DataFrame(columns | {"site": columns["site"].tolist()}).write_csv(path)
        return arrays_of(pl.read_csv(path, try_parse_dates=True))

    path = orders.folder / "clicks.csv"
    return {"feedline": mocked, "polars": written}


def mock_mnist(orders):
    def mocked():
        with mock_data(orders.rows):
            return load("mnist", "train").batch(BATCH)

    def with_numpy():
        rng, count = np.random.default_rng(0), orders.rows
        images = rng.integers(0, 255, (count, 28, 28, 1), np.uint8)
        return in_order({"image": images, "label": rng.integers(0, 10, count)})

    return {"feedline": mocked, "numpy": with_numpy}


job(mock_mnist, 10_000)
