"""Other ways into a table in memory: samplers, indices, whole columns, and unusual layouts."""

import numpy as np
from jobs import BATCH, in_order, job, permutation, python_job, shuffled, taken
from orders import NUMBERS
from stages import epoch
from torch.utils.data import DataLoader

from feedline.core import Dataset, from_arrays, from_source
from feedline.samplers import DistributedSampler, PKSampler, RandomSampler, SubsetRandomSampler
from feedline.schema import Schema, Tensor


def sampled(orders, sampler, choose):
    """`choose` takes a generator, and returns the numbers of the rows."""
    batches = from_arrays(orders.matrix).sample(sampler).batch(BATCH)
    return epoch(batches, lambda: taken(orders.matrix, choose(np.random.default_rng(0))))


@job
def sample_with_replacement(orders):
    sampler = RandomSampler(replacement=True)
    return sampled(orders, sampler, lambda rng: rng.integers(0, orders.rows, orders.rows))


@job
def sample_a_subset(orders):
    rows = np.flatnonzero(orders.columns["returned"])
    return sampled(orders, SubsetRandomSampler(rows), lambda rng: rng.permutation(rows))


@job
def sample_for_a_rank(orders):
    return sampled(orders, DistributedSampler(4, 1), lambda rng: rng.permutation(orders.rows)[1::4])


@job
def sample_by_class(orders):
    def choose(rng):
        rows = [np.flatnonzero(labels == label) for label in (0, 1)]
        return np.concatenate([rng.choice(own, each, replace=False) for own in rows])

    labels, each = orders.matrix["y"], orders.rows // 3
    return sampled(orders, PKSampler(each, shuffle=True, class_column="y"), choose)


@job
def shuffle_in_chunks(orders):
    batches = from_arrays(orders.matrix).shuffle(chunks=16).batch(BATCH)
    return epoch(batches, lambda: shuffled(orders.matrix))


@job
def with_label(orders):
    batches = from_arrays(orders.matrix).with_label("y").shuffle().batch(BATCH)
    return {
        "feedline": lambda: (features for features, _ in batches),
        "numpy": lambda: shuffled(orders.matrix),
    }


@job
def mix_many(orders):
    def numpy():
        return shuffled({name: np.concatenate([p[name] for p in parts]) for name in parts[0]})

    parts = list(in_order(orders.matrix, orders.rows // 25))
    return epoch(Dataset.mix([from_arrays(part).shuffle() for part in parts]).batch(BATCH), numpy)


@job
def shuffle_column_major(orders):
    """`to_numpy()` of a pandas frame is stored so."""
    columns = {"x": np.asfortranarray(orders.matrix["x"])}
    batches = from_arrays(columns).shuffle().batch(BATCH)
    return epoch(batches, lambda: shuffled({"x": np.ascontiguousarray(columns["x"])}))


@python_job
def shuffle_many_columns(orders):
    columns = {f"c{number}": orders.columns["price"] + number for number in range(300)}
    return epoch(from_arrays(columns).shuffle().batch(BATCH), lambda: shuffled(columns))


@job
def shuffled_to_arrays(orders):
    rows = from_arrays(orders.matrix).shuffle()
    return {"feedline": rows.to_arrays, "numpy": lambda: shuffled(orders.matrix, orders.rows)}


@job
def state_after_each_batch(orders):
    def feedline():
        for batch in (iterator := iter(batches)):
            iterator.state_dict()
            yield batch

    batches = from_arrays(orders.matrix).shuffle().batch(4096)
    return {"feedline": feedline, "numpy": lambda: shuffled(orders.matrix, 4096)}


@job
def own_table(orders):
    class Table:
        schema = Schema({"x": Tensor([20], np.float32), "y": np.int64})

        def __len__(self):
            return orders.rows

        def gather(self, indices, columns):
            return {name: orders.matrix[name].take(indices, axis=0) for name in columns}

    return epoch(from_source(Table()).shuffle().batch(BATCH), lambda: shuffled(orders.matrix))


@python_job
def rows_for_a_dataloader(orders):
    class Rows:
        def __getitem__(self, index):
            return {name: column[index] for name, column in columns.items()}

    def loader(rows):
        return DataLoader(rows, 64, sampler=permutation(orders.rows).tolist(), collate_fn=len)

    columns = {name: orders.columns[name] for name in NUMBERS}
    return {"feedline": lambda: loader(from_arrays(columns)), "numpy": lambda: loader(Rows())}
