"""Handing rows to PyTorch, Keras and Ray, and MindSpore's way of iterating."""

import atexit
import os
import sys
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec

import numpy as np
import ray_on_loopback
import torch
from jobs import BATCH, job, permutation, python_job
from torch.utils.data import DataLoader, TensorDataset
from totals import Totals

import feedline.torch
from feedline.core import GeneratorDataset, from_arrays, read


def job_with(library):
    return job if find_spec(library) else lambda contenders: contenders


@python_job
def torch_loader(orders):
    tensors = {name: torch.tensor(column) for name, column in orders.matrix.items()}
    theirs = DataLoader(TensorDataset(*tensors.values()), BATCH, shuffle=True)
    ours = feedline.torch.loader(from_arrays(orders.matrix).shuffle().batch(BATCH))
    return {"feedline": lambda: ours, "DataLoader": lambda: (x for x, _ in theirs)}


@python_job
def first_epoch_on_workers(orders):
    rows = Totals(orders.columns["price"])
    return {
        "feedline": lambda: GeneratorDataset(rows, num_parallel_workers=2).batch(BATCH),
        "DataLoader": lambda: DataLoader(rows, BATCH, shuffle=True, num_workers=2),
    }


@python_job
def mindspore_style_iterator(orders):
    class Pairs:
        def __len__(self):
            return len(y)

        def __getitem__(self, index):
            return x[index], y[index]

    def numpy():
        order = permutation(len(pairs)).tolist()
        for start in range(0, len(order), BATCH):
            rows = [pairs[index] for index in order[start : start + BATCH]]
            yield dict(zip("xy", map(np.array, zip(*rows, strict=True)), strict=True))

    x, y, pairs = orders.matrix["x"], orders.matrix["y"], Pairs()
    epochs = GeneratorDataset(pairs, ["x", "y"]).batch(BATCH).create_dict_iterator()
    return {"feedline": lambda: epochs, "numpy": numpy}


@job_with("keras")
def to_keras(orders):
    os.environ.setdefault("KERAS_BACKEND", "torch")
    import keras

    class Shuffled(keras.utils.PyDataset):
        def __len__(self):
            return -(-len(y) // BATCH)

        def on_epoch_begin(self):
            self.order = permutation(len(y))

        def __getitem__(self, index):
            picks = self.order[index * BATCH : (index + 1) * BATCH]
            return x.take(picks, axis=0), y.take(picks)

    def as_fit_reads(batches):
        batches.on_epoch_begin()
        count = sum(len(batches[index][1]) for index in range(batches.num_batches))
        batches.on_epoch_end()
        return count

    x, y, theirs = orders.matrix["x"], orders.matrix["y"], Shuffled()
    ours = from_arrays(orders.matrix).with_label("y").shuffle().batch(BATCH).to_keras()
    return {"feedline": lambda: as_fit_reads(ours), "keras": lambda: as_fit_reads(theirs)}


@cache
def local_ray():
    """Return Ray, with one node that listens on loopback and contacts nothing else."""
    if "ray" in sys.modules:
        raise SystemExit("Ray was imported before it could be kept to loopback")
    ray_on_loopback.set_environment()
    stack = ExitStack()
    atexit.register(stack.close)
    stack.enter_context(ray_on_loopback.cluster(1, os.cpu_count()))
    return sys.modules["ray"]


@job_with("ray")
def to_ray(orders):
    ray, path = local_ray(), orders.file(".parquet")
    from feedline.ray import to_ray

    return {
        "feedline": lambda: to_ray(read(path)).materialize().count(),
        "ray": lambda: ray.data.read_parquet(str(path)).materialize().count(),
    }


@job_with("ray")
def from_ray(orders):
    rows = local_ray().data.from_arrow(orders.arrow)
    from feedline.ray import from_ray

    return {
        "feedline": lambda: from_ray(rows).shuffle().batch(BATCH),
        "ray": lambda: rows.iter_batches(batch_size=BATCH, local_shuffle_buffer_size=orders.rows),
    }
