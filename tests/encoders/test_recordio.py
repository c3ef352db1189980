"""RecordIO-protobuf, against records that are put together by hand from the format's rules."""

import io
import random
import struct
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest

from feedline.encoders import (
    RecordIOWriter,
    array_to_recordio_protobuf,
    read_recordio,
    recordio_protobuf_to_array,
)
from feedline.encoders.errors import ClientError
from feedline.schema import DataError, Sparse, SparseRows

MAGIC = b"\x0a\x23\xd7\xce"
FLOAT32, FLOAT64, INT32, BYTES = 2, 3, 7, 9


def varints(*numbers):
    data = bytearray()
    for number in numbers:
        number %= 2**64
        while number > 127:
            data.append(number & 127 | 128)
            number >>= 7
        data.append(number)
    return bytes(data)


def field(number, *parts):
    data = b"".join(parts)
    return varints(number << 3 | 2, len(data)) + data


def entry(kind, *parts, key=b"values", label=False):
    return field(2 if label else 1, field(1, key), field(2, field(kind, *parts)))


def floats(*values):
    return field(1, np.array(values, "<f4").tobytes())


def frame(*parts, flag=0):
    data = b"".join(parts)
    return MAGIC + struct.pack("<I", flag << 29 | len(data)) + data + bytes(-len(data) % 4)


def in_parts(parts):
    flags = [1, *[2] * (len(parts) - 2), 3]
    return b"".join(frame(part, flag=flag) for part, flag in zip(parts, flags, strict=True))


def dense(body):
    return recordio_protobuf_to_array(body)[0].tolist()


def test_the_bytes_of_dense_and_sparse_rows():
    label = entry(INT32, field(1, varints(-2)), label=True)
    assert array_to_recordio_protobuf(np.float32([1, 2]), [-2]) == frame(
        entry(FLOAT32, floats(1, 2)), label
    )
    shape = field(3, varints(300))
    assert array_to_recordio_protobuf(SparseRows(np.float32([5, 0]), [299, 1], [0, 0, 2], 300)) == (
        frame(entry(FLOAT32, shape))
        + frame(entry(FLOAT32, floats(5, 0), field(2, varints(299, 1)), shape))
    )


@pytest.mark.parametrize(
    ("given", "stored"),
    [(dtype, "i4") for dtype in ("?", "i1", "u1", "i2", "u2", "i4", "u4", ">i8", "u8")]
    + [("f2", "f4"), (">f4", "f4"), (">f8", "f8")],
)
def test_any_type_and_layout_comes_back(given, stored):
    base = np.random.default_rng(0).integers(0, 100, (6, 40)).astype(given)
    unaligned = np.frombuffer(b"\0" + base.tobytes(), given, offset=1).reshape(6, 40)
    for array in (base, base.T, base[::-2, 1::3], np.broadcast_to(base[0], (3, 40)), unaligned):
        features, labels = recordio_protobuf_to_array(
            array_to_recordio_protobuf(array, array[:, 0])
        )
        np.testing.assert_array_equal(features, array.astype(stored), strict=True)
        np.testing.assert_array_equal(labels, array[:, 0].astype(stored), strict=True)


def test_lists_and_empty_matrices():
    assert dense(array_to_recordio_protobuf([[-(2**31), 2**31 - 1]])) == [[-(2**31), 2**31 - 1]]
    assert dense(array_to_recordio_protobuf(np.zeros((2, 0)))) == [[], []]
    assert array_to_recordio_protobuf(np.zeros((0, 3)), []) == b""
    assert recordio_protobuf_to_array(b"")[0].shape == (0, 0)


@pytest.mark.parametrize(
    ("array", "labels", "message"),
    [
        ([[2**31]], None, "outside int32"),
        (np.uint32([[2**31]]), None, "outside int32"),
        ([[1]], [-(2**31) - 1], "outside int32"),
        ([[2**70]], None, "cannot hold"),
        ([["1"]], None, "cannot hold"),
        ([[1j]], None, "cannot hold"),
        (np.zeros((2, 3)), np.zeros(3), "each of the 2 rows"),
        (np.zeros(3), np.zeros(3), "each of the 1 rows"),
        (np.zeros((2, 3)), np.zeros((2, 2)), "vector"),
        (np.zeros((1, 1, 1)), None, "shape"),
        (np.ma.array([1, 2], mask=[0, 1]), None, "mask"),
    ],
)
def test_what_a_record_cannot_hold_is_refused(array, labels, message):
    with pytest.raises(DataError, match=message):
        array_to_recordio_protobuf(array, labels)


@pytest.mark.parametrize("family", ["matrix", "array"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_any_scipy_matrix_comes_back(layout, family):
    sparse = pytest.importorskip("scipy.sparse")
    array = np.random.default_rng(0).integers(-50, 5, (8, 20), np.int8).clip(0)
    body = array_to_recordio_protobuf(getattr(sparse, f"{layout}_{family}")(array), range(8))
    features, labels = recordio_protobuf_to_array(body)
    assert features.format == "csr" and features.toarray().tolist() == array.tolist()
    assert labels.tolist() == list(range(8))


@pytest.mark.parametrize("width", [10**9, 3 * 10**9, 2**62])
def test_a_very_wide_matrix_stays_sparse(width):
    sparse = pytest.importorskip("scipy.sparse")
    matrix = sparse.coo_array(([1.5, 2.5], ([0, 2], [width - 1, 0])), (3, width))
    back, labels = recordio_protobuf_to_array(array_to_recordio_protobuf(matrix))
    assert back.shape == (3, width) and labels is None
    assert [*back.indptr, *back.indices, *back.data] == [0, 1, 1, 2, width - 1, 0, 1.5, 2.5]


def test_rows_of_the_sparse_feature():
    feature = Sparse(10)
    rows = [feature.encode_example(row) for row in ({3: 1.5}, {})]
    body = array_to_recordio_protobuf(feature.collate(rows))
    assert (
        body == array_to_recordio_protobuf(rows) == b"".join(map(array_to_recordio_protobuf, rows))
    )
    ((back, _),) = read_recordio(io.BytesIO(body))
    assert (back.shape, back.indptr.tolist(), back.indices.tolist()) == ((2, 10), [0, 1, 1], [3])


def test_unpacked_numbers_among_packed_ones():
    single, double = b"\x0d" + struct.pack("<f", 2), b"\x09" + struct.pack("<d", 2)
    assert dense(frame(entry(FLOAT32, floats(1), single, floats(3, 4)))) == [[1, 2, 3, 4]]
    assert dense(frame(entry(FLOAT64, double, double))) == [[2, 2]]
    tensor = b"\x18\x09", b"\x10\x08", b"\x08" + varints(-1), field(1, b"\x05"), field(2, b"\x01")
    ((rows, _),) = read_recordio(io.BytesIO(frame(entry(INT32, *tensor))))
    assert (rows.size, rows.indices.tolist(), rows.data.tolist()) == (9, [8, 1], [-1, 5])


def test_unknown_fields_and_any_order():
    unknown = b"\x78\x80\x01" + b"\x79" + bytes(8) + b"\x7d" + bytes(4) + b"\x7b\x7b\x08\1\x7c\x7c"
    unknown += field(900, b"values")
    halves = [field(2, unknown, field(FLOAT32, unknown, floats(n))) for n in (1, 2)]
    body = frame(
        field(3, b"uid"),
        entry(FLOAT32, floats(7, 8), label=True),
        entry(FLOAT32, floats(0)),
        unknown,
        field(1, *halves, unknown, field(1, b"values")),
        entry(BYTES, field(1, b"x"), key=b"other"),
    )
    features, labels = recordio_protobuf_to_array(body)
    assert features.tolist() == [[1, 2]] and labels.tolist() == [[7, 8]]


@pytest.mark.parametrize("piece_bytes", [1, 1000])
def test_whether_records_are_alike_does_not_depend_on_the_pieces(piece_bytes):
    def read(*records):
        return list(read_recordio(io.BytesIO(b"".join(records)), piece_bytes))

    def sparse(*shape):
        return frame(entry(2, floats(7), field(2, varints(5)), field(3, varints(*shape))))

    def labelled(*shape):
        label = entry(2, floats(*np.ones(shape).flat), field(3, varints(*shape)), label=True)
        return frame(entry(2, floats(7)), label)

    rows = [row for features, _ in read(sparse(2, 3), sparse(6)) for row in features]
    assert [(row.size, row.indices.tolist()) for row in rows] == [(6, [5])] * 2
    assert np.hstack([labels for _, labels in read(labelled(1), labelled(1, 1))]).shape == (2,)
    with pytest.raises(ClientError, match=r"record 2 .* label of 3x2 .* label of 2x3"):
        read(labelled(2, 3), labelled(3, 2))


def test_a_dense_tensor_keeps_its_shape():
    assert dense(frame(entry(FLOAT32, floats(1, 2), field(3, b"\2\1")))) == [[[1], [2]]]


@pytest.mark.parametrize("tail", [b"", field(3, b"id"), entry(FLOAT32, floats(1), label=True)])
def test_parts_that_were_cut_at_the_magic_number(tail):
    magic = np.frombuffer(MAGIC, "<f4")[0]
    for row in ([1, magic, 2], [magic, magic], [1, 2, magic]):
        record = entry(FLOAT32, floats(*row)) + tail
        assert record.index(MAGIC) % 4 == 0
        assert dense(in_parts(record.split(MAGIC)) + frame(record)) == [row, row]


def test_parts_that_were_cut_anywhere():
    rng = np.random.default_rng(0)
    for _ in range(1000):
        row = rng.standard_normal(6, np.float32).tolist()
        record = entry(FLOAT32, floats(*row))
        cuts = [0, *sorted(rng.integers(0, len(record) + 1, rng.integers(1, 4))), len(record)]
        assert dense(in_parts([record[a:b] for a, b in pairwise(cuts)])) == [row]


GOOD = frame(entry(FLOAT32, floats(1)))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (MAGIC + struct.pack("<I", 2**29 - 1) + bytes(40), "cut off"),
        (frame(b"", flag=1), "cut off"),
        (b"\n", "cut off"),
        (b"x", "magic"),
        (frame(b"", flag=3), "out of order"),
        (frame(b"", flag=1) + GOOD, "out of order"),
        (frame(b"", flag=4), "out of order"),
        (frame(b"\x0a" + varints(2**62)), "not a protobuf"),
        (frame(b"\x7b" * 100_000), "not a protobuf"),
        (frame(entry(FLOAT32, field(1, b"abc"))), "not a protobuf"),
        (frame(entry(FLOAT32, floats(1), key=b"x")), "no features"),
        (frame(entry(BYTES, field(1, b"x"))), "one tensor"),
        (frame(entry(FLOAT32, floats(1), field(3, varints(2**40)))), "shape"),
        (frame(entry(FLOAT32, field(3, varints(2**40, 2**40)))), "shape"),
        (frame(entry(FLOAT32, floats(1), field(2, b"\0"))), "keys"),
        (frame(entry(FLOAT32, floats(1), field(2, b"\0\1"), field(3, b"\5"))), "keys"),
        (frame(entry(FLOAT32, floats(1, 2))), r"shape \(2,\)"),
        (frame(entry(INT32, field(1, b"\1"))), "int32"),
        (frame(entry(FLOAT32, field(3, b"\1"))), "sparse"),
        (frame(entry(FLOAT32, floats(1)), entry(FLOAT32, floats(1), label=True)), "label"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_named(second, message, refused_cheaply):
    with refused_cheaply(f"record 2 .*{message}"):
        recordio_protobuf_to_array(GOOD + second)
    with refused_cheaply(f"record 2 .*{message}"):
        list(read_recordio(io.BytesIO(GOOD + second), len(GOOD)))


def test_a_key_outside_the_shape_is_refused():
    with pytest.raises(ClientError, match="keys"):
        dense(frame(entry(FLOAT32, floats(1), field(2, b"\5"), field(3, b"\5"))))


@pytest.mark.parametrize(
    "rows", [[[1, -1, 300]] * 2, SparseRows([1.0, 2.0], [0, 200], [0, 1, 2], 300)]
)
def test_a_cut_or_damaged_payload_raises_only_client_errors(rows):
    body, rng = array_to_recordio_protobuf(rows, [1, 2]), random.Random(0)
    for size in set(range(1, len(body))) - {body.index(MAGIC, 1)}:
        with pytest.raises(ClientError, match="cut off"):
            recordio_protobuf_to_array(body[:size])
    for _ in range(5000):
        damaged = bytearray(body)
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(body))] = rng.choice([rng.randrange(256), rng.choice(body)])
        with suppress(ClientError):
            assert 0 < sum(len(piece) for piece, _ in read_recordio(io.BytesIO(damaged))) <= 2


class Trickle(io.BytesIO):
    """Takes and gives a few bytes at a time, as a pipe may."""

    def read(self, size):
        return super().read(min(size, 7))

    def write(self, data):
        return super().write(data[:7])


@pytest.mark.parametrize("piece_bytes", [1, 100, 1 << 20])
def test_files_piece_by_piece(piece_bytes, tmp_path):
    array, labels = np.arange(-300, 300).reshape(60, 10), np.arange(60.0)
    for file in (tmp_path / "rows.rec", pipe := Trickle()):
        with RecordIOWriter(file) as writer:
            for start, stop in pairwise([0, 1, 1, 25, 60]):
                writer.write(array[start:stop], labels[start:stop])
        pipe.seek(0)
        features, found = zip(*read_recordio(file, piece_bytes), strict=True)
        assert (len(features) > 1) == (piece_bytes < 1000)
        assert (np.vstack(features) == array).all() and (np.hstack(found) == labels).all()
    whole = array_to_recordio_protobuf(array, labels)
    assert pipe.getvalue() == (tmp_path / "rows.rec").read_bytes() == whole


def test_a_large_matrix_is_written_in_steps():
    array, file = np.arange(1e6).reshape(-1, 8), io.BytesIO()
    RecordIOWriter(file).write(array, array[:, 0])
    assert file.getvalue() == array_to_recordio_protobuf(array, array[:, 0])


@pytest.mark.parametrize(("array", "labels"), [([[1, 2]], None), ([[1.0]], None), ([[1]], [1])])
def test_a_writer_refuses_rows_unlike_the_first(array, labels):
    writer = RecordIOWriter(io.BytesIO())
    writer.write([[1]])
    with pytest.raises(DataError, match="earlier ones"):
        writer.write(array, labels)


def test_a_row_past_the_limit_of_a_record():
    with pytest.raises(DataError, match="under 512 MiB"):
        array_to_recordio_protobuf(np.zeros(2**26))
