"""Reading TFRecord, WebDataset and RecordIO files, beside protobuf, tarfile and webdataset.

The peers that use protobuf check no CRC, and those that shuffle read everything first.
"""

import gzip
import io
import struct
import tarfile

import numpy as np
import orjson
from google.protobuf import descriptor_pb2, message_factory
from jobs import BATCH, collated, job, padded, permutation, python_job
from scipy import sparse
from webdataset import WebDataset

from feedline.core import read
from feedline.encoders import array_to_recordio_protobuf
from feedline.parse.tfrecord import crc32c

SHARDS, SAMPLES = 4, 10_000
FIELD = descriptor_pb2.FieldDescriptorProto


def message_classes(package, **messages):
    """A message is a list of fields: a name, a number, a type, and "*" if it is repeated."""
    file = descriptor_pb2.FileDescriptorProto(name=package, package=package, syntax="proto3")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for key, number, kind, *repeated in map(str.split, fields):
            typed = {"type_name": kind} if kind in messages else {"type": f"TYPE_{kind.upper()}"}
            label = FIELD.LABEL_REPEATED if repeated else FIELD.LABEL_OPTIONAL
            message.field.add(name=key, number=int(number), label=label, **typed)
    return message_factory.GetMessages([file])


Example = message_classes(
    "tf",
    Bytes=["value 1 bytes *"],
    Floats=["value 1 float *"],
    Integers=["value 1 int64 *"],
    Feature=["bytes 1 Bytes", "floats 2 Floats", "integers 3 Integers"],
    Entry=["key 1 string", "value 2 Feature"],
    Features=["feature 1 Entry *"],
    Example=["features 1 Features"],
)["tf.Example"]
Record = message_classes(
    "sagemaker",
    Tensor=["values 1 float *", "keys 2 uint64 *", "shape 3 uint64 *"],
    Value=["tensor 2 Tensor"],
    Entry=["key 1 string", "value 2 Value"],
    Record=["features 1 Entry *", "label 2 Entry *"],
)["sagemaker.Record"]


def with_crc(data):
    crc = crc32c(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def tfrecord_file(orders, suffix=".tfrecord"):
    path, columns = orders.folder / f"orders{suffix}", orders.columns
    if path.exists():
        return path
    with (gzip.open if path.suffix == ".gz" else open)(path, "wb") as file:
        for row, tokens in enumerate(orders.tokens):
            add = (example := Example()).features.feature.add
            add(key="id").value.integers.value.append(row)
            add(key="price").value.floats.value.append(columns["price"][row])
            add(key="note").value.bytes.value.append(columns["note"][row].encode())
            add(key="tokens").value.integers.value.extend(tokens.tolist())
            data = example.SerializeToString()
            file.write(with_crc(struct.pack("<Q", len(data))) + with_crc(data))
    return path


def tfrecords_in(data):
    at = 0
    while at < len(data):
        (size,) = struct.unpack_from("<Q", data, at)
        yield data[at + 12 : at + 12 + size]
        at += size + 16


def parsed_examples(records):
    rows = [[entry.value for entry in Example.FromString(r).features.feature] for r in records]
    ids, prices, notes, tokens = zip(*rows, strict=True)
    return {
        "id": np.array([each.integers.value[0] for each in ids]),
        "price": np.array([each.floats.value[0] for each in prices], np.float32),
        "note": [each.bytes.value[0].decode() for each in notes],
        "tokens": [np.array(each.integers.value) for each in tokens],
    }


@python_job
def read_tfrecord(orders):
    path = tfrecord_file(orders)
    return {
        "feedline": lambda: read(path).to_arrays(),
        "protobuf": lambda: parsed_examples(tfrecords_in(path.read_bytes())),
    }


@python_job
def read_tfrecord_gz(orders):
    path = tfrecord_file(orders, ".tfrecord.gz")
    return {
        "feedline": lambda: read(path).to_arrays(),
        "protobuf": lambda: parsed_examples(tfrecords_in(gzip.decompress(path.read_bytes()))),
    }


@python_job
def shuffle_tfrecord(orders):
    def with_protobuf():
        records = list(tfrecords_in(path.read_bytes()))
        order = permutation(len(records)).tolist()
        for start in range(0, len(order), BATCH):
            batch = parsed_examples(records[row] for row in order[start : start + BATCH])
            yield batch | {"tokens": padded(batch["tokens"])}

    path = tfrecord_file(orders)
    return {"feedline": lambda: read(path).shuffle().padded_batch(BATCH), "protobuf": with_protobuf}


def shards(orders, name, fields_of):
    """Return the paths of tar files, whose sample for each row has the fields `fields_of(row)`."""
    paths = [orders.folder / name / f"{number}.tar" for number in range(SHARDS)]
    paths[0].parent.mkdir()
    for path, rows in zip(paths, np.array_split(np.arange(orders.rows), SHARDS), strict=True):
        with tarfile.open(path, "w") as tar:
            for row in rows.tolist():
                for field, contents in fields_of(row).items():
                    member = tarfile.TarInfo(f"{row:08}.{field}")
                    member.size = len(contents)
                    tar.addfile(member, io.BytesIO(contents))
    return list(map(str, paths))


def shuffled_samples(paths, *fields):
    def with_webdataset():
        samples = WebDataset(paths, shardshuffle=SHARDS).shuffle(1000).decode()
        return collated({name: sample[name] for name in fields} for sample in samples)

    return {"feedline": lambda: read(paths).shuffle().batch(BATCH), "webdataset": with_webdataset}


def shuffle_webdataset(orders):
    def fields_of(row):
        label, note = orders.columns["returned"][row], orders.columns["note"][row]
        return {"cls": b"%d" % label, "txt": note.encode(), "json": orjson.dumps(records[row])}

    records = orders.records
    return shuffled_samples(shards(orders, "notes", fields_of), "cls", "txt", "json")


def shuffle_webdataset_of_npy(orders):
    def fields_of(row):
        np.save(file := io.BytesIO(), np.tile(orders.matrix["x"][row], 40))
        return {"cls": b"%d" % orders.matrix["y"][row], "npy": file.getvalue()}

    return shuffled_samples(shards(orders, "vectors", fields_of), "cls", "npy")


job(shuffle_webdataset, SAMPLES)
job(shuffle_webdataset_of_npy, SAMPLES)


def recordio_file(orders, name, features):
    path = orders.folder / name
    path.write_bytes(array_to_recordio_protobuf(features, orders.matrix["y"].astype(np.float32)))
    return path


def tensors_and_labels(path):
    data, at, tensors, labels = path.read_bytes(), 0, [], []
    while at < len(data):
        (size,) = struct.unpack_from("<I", data, at + 4)
        record = Record.FromString(data[at + 8 : at + 8 + size])
        tensors.append(record.features[0].value.tensor)
        labels.append(record.label[0].value.tensor.values[0])
        at += 8 + (size + 3) // 4 * 4
    return tensors, np.array(labels, np.float32)


@python_job
def read_recordio(orders):
    def with_protobuf():
        tensors, labels = tensors_and_labels(path)
        return {"x": np.array([each.values[:] for each in tensors], np.float32), "y": labels}

    path = recordio_file(orders, "dense.rec", orders.matrix["x"])
    return {"feedline": lambda: read(path).to_arrays(), "protobuf": with_protobuf}


@python_job
def read_sparse_recordio(orders):
    def with_protobuf():
        tensors, labels = tensors_and_labels(path)
        values = [value for each in tensors for value in each.values[:]]
        keys = [key for each in tensors for key in each.keys[:]]
        offsets = np.cumsum([0, *(len(each.keys) for each in tensors)])
        return {"y": labels, "x": sparse.csr_array((values, keys, offsets), shape, np.float32)}

    shape = (orders.rows, 10_000)
    features = sparse.random_array(shape, density=0.002, format="csr", dtype=np.float32, rng=0)
    path = recordio_file(orders, "sparse.rec", features)
    return {"feedline": lambda: len(read(path).to_arrays()["label"]), "protobuf": with_protobuf}
