"""The real sagemaker-training package as the oracle, on generated arrays."""

import io

import numpy as np
import pytest

from feedline import encoders

original = pytest.importorskip("sagemaker_training.encoders")
recordio = pytest.importorskip("sagemaker_training.recordio")
sparse = pytest.importorskip("scipy.sparse")

STORED = ["f4", "f8", "i8"]
ALPHABET = [*'ab ,"\n\t;é😀\\', "1", "NA"]
seeds = pytest.mark.parametrize("seed", range(12))


def generated(rng, dtype, shape, most=None):
    """Ordinary values, or any bits at all, in some memory layout."""
    dtype, count = np.dtype(dtype), int(np.prod(shape))
    if dtype.kind == "U":
        flat = np.array(["".join(rng.choice(ALPHABET, rng.integers(4))) for _ in range(count)], str)
    elif dtype.kind == "b":
        flat = rng.random(count) < 0.5
    elif most and dtype.kind == "i":
        flat = rng.integers(-most, most, count) >> rng.integers(0, 32, count)
    elif dtype.kind in "fc" and rng.random() < 0.6:
        flat = (rng.standard_normal(count) * 100).round(rng.integers(9)).astype(dtype)
    else:
        flat = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    array = flat.reshape(shape)
    return [array, np.array(array, order="F"), np.flip(array) if shape else array][rng.integers(3)]


def shapes(rng):
    return [(1, 1), (0, 3), (2, 0), (1, 5000), *[tuple(rng.integers(1, 70, 2)) for _ in range(3)]]


def labels_for(rng, rows):
    return None if rng.random() < 0.3 else generated(rng, rng.choice(STORED), (rows,), 2**31)


@seeds
@pytest.mark.parametrize("dtype", STORED)
def test_dense_records(seed, dtype):
    rng = np.random.default_rng(seed)
    for shape in [*shapes(rng), (9,)]:
        array = generated(rng, dtype, shape, 2**31)
        labels = labels_for(rng, len(np.atleast_2d(array)))
        body = original.array_to_recordio_protobuf(array, labels)
        assert encoders.array_to_recordio_protobuf(array, labels) == body
        if body:
            features, found = encoders.recordio_protobuf_to_array(body)
            np.testing.assert_array_equal(features, np.atleast_2d(array))
            np.testing.assert_array_equal(found, labels)


@seeds
@pytest.mark.parametrize("dtype", STORED)
def test_sparse_records(seed, dtype):
    rng = np.random.default_rng(seed)
    for width in (1, 9, 200, 70_000, 2**40):
        rows, keys = np.sort(rng.integers(0, 20, 50)), rng.integers(0, width, 50)
        values = (rng.integers(-9, 9, 50) * rng.random() * 1000).astype(dtype)
        # This one has keys out of order, repeated keys, stored zeros and empty rows.
        raw = sparse.csr_matrix((values, keys, np.searchsorted(rows, np.arange(21))), (20, width))
        layouts = ["coo", "csc", "lil", "dok", "bsr"][: 5 if width < 1000 else 1]
        for matrix in [raw, *(raw.copy().asformat(layout) for layout in layouts)]:
            labels = labels_for(rng, 20)
            body = encoders.array_to_recordio_protobuf(matrix, labels)
            assert body == original.array_to_recordio_protobuf(matrix, labels)
            back = encoders.recordio_protobuf_to_array(body)[0]
            assert encoders.array_to_recordio_protobuf(back, labels) == body


def test_records_with_every_field_that_protobuf_writes():
    record, file = recordio.Record(uid="7", metadata="{}", configuration="x"), io.BytesIO()
    record.features["values"].float64_tensor.values.extend([1, 2])
    record.features["picture"].bytes.value.append(b"png")
    record.label["values"].int32_tensor.values.append(-3)
    record.label["score"].float32_tensor.values.append(0.5)
    recordio._write_recordio(file, record.SerializeToString())
    features, labels = encoders.recordio_protobuf_to_array(file.getvalue())
    assert features.tolist() == [[1, 2]] and labels.tolist() == [-3]


@seeds
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f8", "i1", "u2", "i4", "i8", "u8", "?", "U"])
def test_csv_json_and_npy(seed, dtype):
    rng = np.random.default_rng(seed)
    for shape in [*shapes(rng)[:5], (0,), (17,)]:
        array = generated(rng, dtype, shape)
        for content_type in original.encoders_map:
            # SageMaker rounds a list of integers that lie on both sides of 2**63.
            for value in (array,) if dtype == "u8" else (array, array.tolist()):
                body = original.encode(value, content_type)
                assert encoders.encode(value, content_type) == body
            has_large_integers = (
                np.dtype(dtype).char in "lL" and content_type != "application/x-npy"
            )
            if array.size and not has_large_integers:
                found = encoders.decode(body, content_type)
                found = found.squeeze() if content_type == "text/csv" else found
                np.testing.assert_array_equal(
                    found, original.decode(body, content_type), strict=True
                )


@pytest.mark.parametrize(
    "value",
    [
        [None, 1.5, "a"],
        [1 + 2j],
        np.array(["2020-01-02"], "M8[D]"),
        np.longdouble([0.1]),
        [2**70, 1],
    ],
)
def test_csv_of_other_types(value):
    assert encoders.array_to_csv(value) == original.array_to_csv(value)


def test_every_public_name_is_there():
    from sagemaker_training import content_types

    for name, value in vars(content_types).items():
        assert not name.isupper() or getattr(encoders.content_types, name) == value
    functions = {
        n for n, f in vars(original).items() if getattr(f, "__module__", "") == original.__name__
    }
    assert len(functions) == 9 and functions <= set(encoders.__all__)
