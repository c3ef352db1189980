"""Against TensorFlow Datasets, on the same prepared folder, one epoch in batches of 256.

feedline shuffles all rows. tfds reads in its own order with no shuffle, and prefetches.
"""

import io
import json
import struct
import tempfile

import numpy as np
from registry import checks, enters, joined, tally

ROWS = {"tfds-scalars": 100_000, "tfds-tensors": 100_000, "tfds-png": 60_000, "tfds-jpeg": 20_000}
SHARDS, MOCKED = 4, 20_000


def columns_of(workload):
    rng, count = np.random.default_rng(0), ROWS[workload]
    columns = {"id": np.arange(count), "label": rng.integers(0, 10, count)}
    if workload == "tfds-scalars":
        columns |= {f"f{i}": rng.random(count, np.float32) for i in range(4)}
        return columns | {f"n{i}": rng.integers(0, 100_000, count) for i in range(3)}
    if workload == "tfds-tensors":
        lengths = rng.integers(5, 50, count)
        tokens = np.split(rng.integers(1, 30_000, lengths.sum()), np.cumsum(lengths)[:-1])
        return columns | {"x": rng.random((count, 32), np.float32), "tokens": tokens}
    return columns | {"image": [picture(rng, workload) for _ in range(count)]}


def picture(rng, workload):
    """Smooth blobs, which compress about as well as digits and photos do."""
    from PIL import Image

    file = io.BytesIO()
    if workload == "tfds-png":
        strokes = Image.fromarray((rng.random((7, 7)) < 0.15).astype(np.uint8) * 255)
        strokes.resize((28, 28), Image.BICUBIC).save(file, "PNG")
    else:
        colours = Image.fromarray(rng.integers(0, 256, (12, 12, 3), np.uint8))
        colours.resize((64, 64), Image.BICUBIC).save(file, "JPEG", quality=90)
    return file.getvalue()


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, data):
    return bytes([number << 3 | 2]) + varint(len(data)) + data


def record(row):
    from feedline.parse.tfrecord import crc32c

    def checked(data):
        crc = crc32c(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    def feature(value):
        if isinstance(value, bytes):
            return field(1, field(1, value))
        if value.dtype == np.float32:
            return field(2, field(1, value.tobytes()))
        return field(3, field(1, b"".join(map(varint, value.reshape(-1).tolist()))))

    entries = (field(1, field(1, k.encode()) + field(2, feature(v))) for k, v in row.items())
    example = field(1, b"".join(entries))
    return checked(struct.pack("<Q", len(example))) + checked(example)


def describe(name, value, workload):
    if name == "image":
        kind, shape = "image_feature.Image", [28, 28, 1] if workload == "tfds-png" else [64, 64, 3]
    else:
        kind, shape = "tensor_feature.Tensor", [-1] if name == "tokens" else list(value.shape)
    body = {"shape": {"dimensions": shape}, "dtype": str(getattr(value, "dtype", "uint8"))}
    return node(
        kind, {"image": body} if name == "image" else {"tensor": body | {"encoding": "none"}}
    )


def node(kind, body):
    return {"pythonClassName": f"tensorflow_datasets.core.features.{kind}", **body}


def prepared(data, workload):
    name, count = workload.replace("-", "_"), ROWS[workload] // SHARDS
    folder = data / "tfds" / name / "1.0.0"
    if not (folder / "dataset_info.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        columns = columns_of(workload)
        for shard in range(SHARDS):
            with open(folder / f"{name}-train.tfrecord-{shard:05}-of-{SHARDS:05}", "wb") as file:
                for i in range(shard * count, (shard + 1) * count):
                    file.write(record({key: column[i] for key, column in columns.items()}))
        features = {key: describe(key, column[0], workload) for key, column in columns.items()}
        root = node("features_dict.FeaturesDict", {"featuresDict": {"features": features}})
        (folder / "features.json").write_text(json.dumps(root))
        splits = [{"name": "train", "shardLengths": [count] * SHARDS}]
        info = {"name": name, "version": "1.0.0", "fileFormat": "tfrecord", "splits": splits}
        (folder / "dataset_info.json").write_text(json.dumps(info))
    return folder


def offline_tfds():
    import tensorflow as tf
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True
    list(tf.data.Dataset.range(4).map(lambda x: x + 1).batch(2))  # Its start-up is not timed.
    return tf, tfds


def batches(folder, workload):
    from feedline.catalog import read_tfds

    rows = read_tfds(folder, "train").shuffle(seed=0)
    return rows.padded_batch(256) if workload == "tfds-tensors" else rows.batch(256)


@enters("feedline", *ROWS)
def _(data, workload):
    from feedline.catalog import read_tfds

    folder = prepared(data, workload)
    read_tfds(folder, "train")[0]  # Modules that load on first use are not timed.
    return lambda: tally(batches(folder, workload))


@enters("tfds", *ROWS)
def _(data, workload):
    (tf, tfds), folder = offline_tfds(), prepared(data, workload)

    def job():
        rows = tfds.builder_from_directory(folder).as_dataset("train")
        rows = rows.padded_batch(256) if workload == "tfds-tensors" else rows.batch(256)
        return tally(rows.prefetch(tf.data.AUTOTUNE).as_numpy_iterator())

    return job


@checks(*ROWS)
def _(data, workload):
    from PIL import Image

    wanted, found = columns_of(workload), list(batches(prepared(data, workload), workload))
    for batch in found if "tokens" in wanted else ():
        for number, tokens in zip(batch["id"], batch.pop("tokens"), strict=True):
            assert np.trim_zeros(tokens).tolist() == wanted["tokens"][number].tolist()
    got = joined(found)
    assert (np.sort(got["id"]) == wanted["id"]).all()
    if "image" in wanted:
        images = [np.atleast_3d(Image.open(io.BytesIO(file))) for file in wanted["image"]]
        wanted["image"] = np.stack(images)
    for name, column in got.items():
        np.testing.assert_array_equal(column, wanted[name][got["id"]])


def count_digits(rows):
    """The two mocks draw from different generators, so only the count can agree."""
    return sum(row["image"].shape == (28, 28, 1) and 0 <= int(row["label"]) < 10 for row in rows)


@enters("feedline", "mock-mnist")
def _(data, workload):
    from feedline.catalog import load
    from feedline.mocking import mock_data

    @mock_data(num_examples=MOCKED)
    def job():
        return count_digits(load("mnist", split="train"))

    with mock_data():
        list(load("mnist", split="train"))  # Modules that load on first use are not timed.
    return job


@enters("tfds", "mock-mnist")
def _(data, workload):
    _, tfds = offline_tfds()
    mock_data, policy = tfds.testing.mock_data, tfds.testing.MockPolicy.USE_CODE
    tfds.builder_cls("mnist")

    def job():
        with tempfile.TemporaryDirectory() as empty, mock_data(MOCKED, policy=policy):
            rows = tfds.load("mnist", split="train", data_dir=empty, try_gcs=False)
            return count_digits(rows.as_numpy_iterator())

    return job


@checks("mock-mnist")
def _(data, workload):
    from feedline.catalog import load
    from feedline.mocking import mock_data

    numbers = np.random.RandomState(0)
    with mock_data(num_examples=MOCKED):
        for row in load("mnist", split="train"):
            assert (row["image"] == numbers.randint(0, 255, (28, 28, 1))).all()
            assert row["label"] == numbers.randint(0, 10)
