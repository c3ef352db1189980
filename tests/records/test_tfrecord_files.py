"""Bare TFRecord files. Most are written here from the format's definition, byte by byte."""

import gzip
import io
import pickle
import struct
import zlib

import numpy as np
import pytest
from PIL import Image as Pillow

from feedline.core import read
from feedline.core.extend import source_of
from feedline.mocking import check_source
from feedline.parse.tfrecord import crc32c
from feedline.records import _files, read_tfrecord
from feedline.schema import (
    Bytes,
    ClassLabel,
    DataError,
    Image,
    Json,
    Schema,
    Sequence,
    Tensor,
    Text,
)

PACKINGS = {"plain": bytes, "gzip": gzip.compress, "zlib": zlib.compress}


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def field(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def feature(value):
    items = value if isinstance(value, list) else [value]
    if not items:
        return b""
    if isinstance(items[0], float):
        return field(2, field(1, np.float32(items).tobytes()))
    if isinstance(items[0], int):
        return field(3, field(1, b"".join(map(varint, items))))
    return field(1, b"".join(field(1, i.encode() if isinstance(i, str) else i) for i in items))


def record(example, more=b""):
    entries = (field(1, key.encode()) + field(2, feature(v)) for key, v in example.items())
    return framed(field(1, b"".join(field(1, entry) for entry in entries)) + more)


def framed(payload):
    return b"".join(
        part + struct.pack("<I", ((c := crc32c(part)) >> 15 | c << 17) + 0xA282EAD8 & 0xFFFFFFFF)
        for part in (struct.pack("<Q", len(payload)), payload)
    )


@pytest.fixture(params=PACKINGS)
def file(tmp_path, request):
    def make(examples, name="a.tfrecord"):
        data = examples if isinstance(examples, bytes) else b"".join(map(record, examples))
        (tmp_path / name).write_bytes(PACKINGS[request.param](data))
        return tmp_path / name

    return make


def lists(dataset):
    return {name: column.tolist() for name, column in dataset.to_arrays().items()}


def png(value):
    Pillow.new("RGB", (2, 1), (value, 0, 1)).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


def test_features_are_sampled(file, monkeypatch):
    monkeypatch.setattr(_files, "_PIECE_BYTES", 50)
    examples = [
        {"n": -n, "x": [n / 2, 1.0], "ids": list(range(n % 3)), "image/encoded": png(n)}
        | {"name": f"é{n}", "raw": bytes([n, 0]), "tags": ["a"] * (n % 2)}
        for n in range(20)
    ]
    rows = read(file(examples))
    assert rows.schema == Schema(
        {"ids": Tensor((None,), np.int64), "image/encoded": Image(), "n": np.int64, "name": Text()}
        | {"raw": Bytes(), "tags": Tensor((None,), str), "x": Tensor((2,), np.float32)}
    )
    wanted = {key: [example[key] for example in examples] for key in examples[0]}
    assert lists(rows) == wanted | {"image/encoded": [[[[n, 0, 1]] * 2] for n in range(20)]}


def test_features_are_declared(file):
    example = {"m": [1, 2, 3, 4], "raw": np.float64([0.1, 2]).tobytes(), "id": 1, "kind": "dog"}
    example |= {"meta": '{"a": [1]}', "box/x": 0.5, "box/y": 1.5, "image": png(3)}
    pets = ClassLabel(["cat", "dog"])
    types = {"m": Tensor((2, 2), np.uint8), "raw": Tensor((2,), float), "id": pets, "kind": pets}
    types |= {"meta": Json(), "box": {"x": np.float32, "y": np.float32}, "image": Bytes()}
    rows = read(file([example]), types=types).to_arrays()
    assert {name: part.tolist() for name, part in rows.pop("box").items()} == {
        "x": [0.5],
        "y": [1.5],
    }
    assert {name: column.tolist() for name, column in rows.items()} == {
        "m": [[[1, 2], [3, 4]]], "raw": [[0.1, 2]], "id": [1], "kind": [1],
        "meta": [{"a": [1]}], "image": [png(3)],
    }  # fmt: skip
    with pytest.raises(DataError, match="record 0: column 'id'"):
        read(file([{"id": 2}]), types={"id": pets}).to_arrays()


def example_class():
    """`tf.train.Example`, as the protobuf library builds it from the definition."""
    protos = pytest.importorskip("google.protobuf.descriptor_pb2")
    from google.protobuf import message_factory

    kinds, file = protos.FieldDescriptorProto, protos.FileDescriptorProto(syntax="proto3", name="e")
    messages = {
        "BytesList": [("value", kinds.TYPE_BYTES, True)],
        "FloatList": [("value", kinds.TYPE_FLOAT, True)],
        "Int64List": [("value", kinds.TYPE_INT64, True)],
        "Feature": [(n, f"{n.title()}List", False) for n in ("bytes", "float", "int64")],
        "Entry": [("key", kinds.TYPE_STRING, False), ("value", "Feature", False)],
        "Features": [("feature", "Entry", True)],
        "Example": [("features", "Features", False)],
    }
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, (key, kind, is_repeated) in enumerate(fields, 1):
            typed = {"type_name": f".{kind}"} if isinstance(kind, str) else {"type": kind}
            label = kinds.LABEL_REPEATED if is_repeated else kinds.LABEL_OPTIONAL
            message.field.add(name=key, number=number, label=label, **typed)
    return message_factory.GetMessages([file])["Example"]


def test_examples_that_protobuf_writes(file):
    make, rng = example_class(), np.random.default_rng(0)
    wanted = {
        "int64": [rng.integers(-(2**63), 2**63, n % 40).tolist() for n in range(200)],
        "float": [rng.standard_normal(n % 70, np.float32).tolist() for n in range(200)],
        "bytes": [[rng.bytes(n) for _ in range(n % 3)] for n in range(200)],
    }
    data = b""
    for row in range(200):
        kinds = rng.permutation(list(wanted)).tolist()
        entries = [{"key": k, "value": {k: {"value": wanted[k][row]}}} for k in kinds]
        data += framed(make(features={"feature": entries}).SerializeToString())
    assert lists(read(file(data))) == wanted


def serialized(array):
    """What `tf.io.serialize_tensor` gives for float32 values."""
    sizes = b"".join(field(2, b"\x08" + varint(size) if size else b"") for size in array.shape)
    return b"\x08\x01" + field(2, sizes) + (field(4, array.tobytes()) if array.size else b"")


def test_serialized_tensors(file):
    arrays = [np.arange(size, dtype=np.float32) for size in (200, 0, 3)]
    examples = [{"v": serialized(a), "m": serialized(np.eye(2, dtype=np.float32))} for a in arrays]
    path = file(examples)
    assert read(path).schema == Schema({"m": Tensor((2, 2), "f4"), "v": Tensor((None,), "f4")})
    for types in ({}, {"v": Tensor((None,), np.float32)}, {"v": Sequence(np.int16)}):
        assert lists(read(path, types=types))["v"] == [array.tolist() for array in arrays]
    assert read(path, types={"v": Bytes()})[0]["v"] == examples[0]["v"]
    with pytest.raises(DataError, match="record 1200: column 'v': it is no serialized tensor"):
        read(file(record({"v": examples[2]["v"]}) * 1200 + record({"v": b"\x08"}))).to_arrays()


def test_integers_may_be_declared_as_floats(file):
    types = {"n": np.float32, "v": Tensor((None,), float)}
    path = file([{"n": 3, "v": [1, 2]}, {"v": [5]}])
    rows = read(path, types=types, defaults={"n": -1}).to_arrays()
    assert rows["n"].dtype == np.float32 and rows["n"].tolist() == [3, -1]
    assert rows["v"].dtype == float and rows["v"].tolist() == [[1, 2], [5]]


def test_keys_that_are_left_out_may_hold_anything(file):
    path = file([{"n": 1, "other": 1}, {"n": 2, "other": "a"}])
    assert lists(read(path, columns="n", defaults={"other": 0})) == {"n": [1, 2]}


def test_defaults(file):
    path = file([{"n": 1, "s": "a", "v": [1.0, 2.0]}, {"k": 0}])
    rows = lists(read(path, defaults={"n": -1, "s": "none", "v": [0, 9]}, columns=["s", "n", "v"]))
    assert rows == {"s": ["a", "none"], "n": [1, -1], "v": [[1, 2], [0, 9]]}
    assert lists(read(path))["n"] == [[1], []]


@pytest.mark.parametrize(
    ("late", "problem"),
    [
        ({"n": [1, 2], "s": "a"}, "column 'n': 2 values do not fit.*types="),
        ({"s": "a"}, "column 'n': the record does not have it.*defaults="),
        ({"n": 0.5, "s": "a"}, "the key 'n' holds another kind"),
        ({"n": 1, "s": b"\xff"}, "column 's': it is not valid UTF-8"),
        ({"n": 1, "s": "a", "new": 1}, "it has the key 'new', which the first records lack"),
    ],
)
def test_a_record_unlike_the_sample_is_named(file, late, problem):
    path = file(record({"n": 1, "s": "a"}) * 1200 + record(late))
    with pytest.raises(DataError, match=rf"a\.tfrecord, record 1200: {problem}"):
        read(path).to_arrays()


def test_the_lists_of_a_sequence_example_are_not_lost_in_silence(file):
    with pytest.raises(DataError, match="record 0: it is a SequenceExample"):
        read(file(record({"n": 1}, field(2, field(1, field(1, b"steps"))))))


def test_damage_is_named(file):
    one = record({"n": 1})
    for tail, problem in {
        one[:-1]: "the file ends inside", one[:5]: "the file ends inside",
        b"x" + one[1:]: "length fails its CRC", one[:-5] + b"\2" + one[-4:]: "contents fail",
    }.items():  # fmt: skip
        for count in (3, 1500):
            with pytest.raises(DataError, match=rf"a\.tfrecord, record {count}: .*{problem}"):
                read(file(one * count + tail)).to_arrays()
    with pytest.raises(DataError, match="holds no record"):
        read(file(b""))
    assert lists(read(file(b""), types={"n": int})) == {"n": []}


def test_a_huge_record_is_refused_by_its_header(file):
    header = framed(struct.pack("<Q", 2**31 + 1))[12:]
    with pytest.raises(DataError, match=r"record 1: .* larger than the limit of 2,147,483,648"):
        read(file(record({"n": 1}) + header + bytes(100)))


@pytest.mark.parametrize("signature", [b"\x78\x01", b"\x78\x9c", b"\x1f\x8b"])
def test_a_length_that_looks_like_a_compression(tmp_path, signature):
    length = int.from_bytes(signature, "little")
    records = (record({"s": "x" * size}) for size in range(length - 30, length))
    (tmp_path / "a.tfrec").write_bytes(next(r for r in records if r.startswith(signature)))
    assert len(read(tmp_path / "a.tfrec")) == 1


def test_the_contract_of_a_source(file, tmp_path):
    for part in range(3):
        numbers = range(30 * part, 30 * part + 30)
        file([{"n": n, "s": str(n)} for n in numbers], f"train.tfrecord-0000{part}-of-00003")
    expected = {"n": np.arange(90), "s": list(map(str, range(90)))}
    check_source(lambda: source_of(read_tfrecord(tmp_path)), expected=expected)
    assert lists(pickle.loads(pickle.dumps(read(tmp_path))))["n"] == list(range(90))
    file([{"n": -1, "s": ""}], "test.tfrecord-00000-of-00001")
    assert lists(read(tmp_path, split="test"))["n"] == [-1]


def test_remote_files():
    memory = pytest.importorskip("fsspec").filesystem("memory")
    for n in range(3):
        memory.pipe(f"/examples/{n}.tfrecords", record({"n": n}) * 2)
    rows = read("memory://examples/{0..2}.tfrecords").shuffle(seed=0, chunks=2)
    assert sorted(lists(rows)["n"]) == [0, 0, 1, 1, 2, 2]
    memory.rm("/examples", recursive=True)


@pytest.mark.parametrize("place", [3, 1200])
def test_a_key_that_is_not_text_is_refused_with_its_record(file, place):
    odd = field(1, field(1, field(1, b"\xff") + field(2, feature(1))))
    with pytest.raises(DataError, match=f"record {place}: a key is not text"):
        read(file(record({"a": 1}) * place + record({"a": 1}, odd))).to_arrays()
