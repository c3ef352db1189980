"""The pipeline without a file format, one epoch.

In arrays, torch and tensorflow go row by row, as their tutorials do; numpy is the peer to beat.
"""

import io

import numpy as np
from registry import assert_mixed, checks, enters, joined, positions, shuffled, tally


def arrays():
    rng = np.random.default_rng(0)
    return {"x": rng.random((1_000_000, 28), np.float32), "label": rng.integers(0, 2, 1_000_000)}


@enters("feedline", "arrays")
def _(data, workload):
    from feedline.core import from_arrays

    columns = arrays()
    return lambda: tally(from_arrays(columns).shuffle(seed=0).batch(256))


@checks("arrays")
def _(data, workload):
    from feedline.core import from_arrays

    columns = arrays()
    got = joined(from_arrays(columns).shuffle(seed=0).batch(256))
    assert (got["label"] == columns["label"][positions(got["x"], columns["x"])]).all()


@enters("numpy", "arrays")
def _(data, workload):
    columns = arrays()
    return lambda: tally(shuffled(columns, 256))


@enters("torch", "arrays")
def _(data, workload):
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    rows = TensorDataset(*map(torch.from_numpy, arrays().values()))
    return lambda: tally({"label": y.numpy()} for x, y in DataLoader(rows, 256, shuffle=True))


@enters("tensorflow", "arrays")
def _(data, workload):
    import tensorflow as tf

    rows = tf.data.Dataset.from_tensor_slices(arrays())
    return lambda: tally(rows.shuffle(1_000_000).batch(256).as_numpy_iterator())


@enters("grain", "arrays")
def _(data, workload):
    import grain

    columns = arrays()
    rows = grain.MapDataset.range(1_000_000).shuffle(0).batch(256)
    batches = rows.map(lambda picks: {name: column[picks] for name, column in columns.items()})
    return lambda: tally(batches.to_iter_dataset(grain.ReadOptions(0, 0)))


def rows():
    for i in range(100_000):
        yield np.full(16, i, np.float32), np.array(i % 2)


def scale(x):
    return x * 0.5


@enters("feedline", "generator")
def _(data, workload):
    from feedline.core import GeneratorDataset

    def job():
        ds = GeneratorDataset(rows, ["x", "label"]).map(scale, input_columns="x").batch(64)
        return tally(ds.create_dict_iterator())

    return job


@checks("generator")
def _(data, workload):
    from feedline.core import GeneratorDataset

    ds = GeneratorDataset(rows, ["x", "label"]).map(scale, input_columns="x").batch(64)
    assert np.array_equal(joined(ds.create_dict_iterator())["x"], [scale(x) for x, _ in rows()])


@enters("mindspore", "generator")
def _(data, workload):
    from mindspore.dataset import GeneratorDataset

    ds = (
        GeneratorDataset(rows, ["x", "label"], shuffle=False)
        .map(scale, input_columns="x")
        .batch(64)
    )
    return lambda: tally(ds.create_dict_iterator(num_epochs=1, output_numpy=True))


@enters("torch", "generator")
def _(data, workload):
    from torch.utils.data import DataLoader, IterableDataset

    class Rows(IterableDataset):
        def __iter__(self):
            return ((scale(x), label) for x, label in rows())

    return lambda: tally({"label": y.numpy()} for x, y in DataLoader(Rows(), 64))


@enters("tensorflow", "generator")
def _(data, workload):
    import tensorflow as tf

    spec = tf.TensorSpec([16], tf.float32), tf.TensorSpec([], tf.int64)
    ds = tf.data.Dataset.from_generator(rows, output_signature=spec)
    ds = ds.map(lambda x, y: {"x": scale(x), "label": y}).batch(64)
    return lambda: tally(ds.as_numpy_iterator())


@enters("limit-user-code", "generator")
def _(data, workload):
    return lambda: sum(1 for x, _ in rows() if scale(x) is not None)


class Photos:
    def __init__(self):
        from PIL import Image

        rng, self.files = np.random.default_rng(0), []
        for _ in range(20):
            file = io.BytesIO()
            Image.fromarray(rng.integers(0, 255, (60, 80, 3), np.uint8)).resize((500, 375)).save(
                file, "JPEG"
            )
            self.files.append(file.getvalue())

    def __len__(self):
        return 2000

    def __getitem__(self, i):
        from PIL import Image

        image = Image.open(io.BytesIO(self.files[i % 20])).resize((224, 224), Image.BILINEAR)
        return np.array(image), np.array(i % 10)


@enters("feedline", "images")
def _(data, workload):
    from feedline.core import GeneratorDataset

    def job():
        ds = GeneratorDataset(photos, ["image", "label"], shuffle=True, num_parallel_workers=2)
        return tally(ds.batch(32).create_dict_iterator())

    photos = Photos()
    return job


@checks("images")
def _(data, workload):
    from feedline.core import GeneratorDataset

    photos = Photos()
    ds = GeneratorDataset(photos, ["image", "label"], shuffle=True, num_parallel_workers=2)
    got = joined(ds.batch(32).take(10).create_dict_iterator())
    labels = {image.tobytes(): label for image, label in map(photos.__getitem__, range(20))}
    assert [labels[image.tobytes()] for image in got["image"]] == got["label"].tolist()


@enters("mindspore", "images")
def _(data, workload):
    from mindspore.dataset import GeneratorDataset

    ds = GeneratorDataset(Photos(), ["image", "label"], shuffle=True, num_parallel_workers=2).batch(
        32
    )
    return lambda: tally(ds.create_dict_iterator(num_epochs=1, output_numpy=True))


@enters("torch", "images")
def _(data, workload):
    from torch.utils.data import DataLoader

    loader = DataLoader(Photos(), 32, shuffle=True, num_workers=2)
    return lambda: tally({"label": y.numpy()} for x, y in loader)


@enters("grain", "images")
def _(data, workload):
    import grain

    ds = (
        grain.MapDataset.source(Photos())
        .shuffle(0)
        .to_iter_dataset(grain.ReadOptions(2, 64))
        .batch(32)
    )
    return lambda: tally({"label": y} for x, y in ds)


@enters("limit-one-core", "images")
def _(data, workload):
    """Half of the decoding on one core: what two perfect workers would take."""
    photos = Photos()
    return lambda: sum(1 for i in range(len(photos) // 2) if photos[i])


INDICES = 20_000_000


def index_tally(order):
    return tally({"label": order[start : start + 4096]} for start in range(0, INDICES, 4096))


@enters("feedline", "permute")
def _(data, workload):
    from feedline.samplers import Permutation

    return lambda: index_tally(Permutation(INDICES, seed=0))


@checks("permute")
def _(data, workload):
    from feedline.samplers import Permutation

    order = np.asarray(Permutation(INDICES, seed=0)[:], np.int64)
    assert (np.bincount(order, minlength=INDICES) == 1).all()
    assert_mixed(order)


@enters("numpy", "permute")
def _(data, workload):
    return lambda: index_tally(np.random.default_rng(0).permutation(INDICES))


@enters("torch", "permute")
def _(data, workload):
    import torch

    return lambda: index_tally(torch.randperm(INDICES).numpy())
