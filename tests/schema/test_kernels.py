"""The column kernels against NumPy, SciPy and plain Python, on seeded random columns."""

import ctypes
import mmap
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
import xxhash
from scipy.sparse import csr_array

from feedline.schema import (
    DataError,
    Ragged,
    SparseRow,
    SparseRows,
    Text,
    TextColumn,
    feature_of,
)
from feedline.schema.casting import TEXT
from feedline.schema.columns import (
    Locator,
    Parts,
    as_column,
    concatenate,
    factorize,
    flatten_text,
    flatten_views,
    gather,
    group_rows,
    interleave,
    materialize,
    missing_rows,
    read_parts,
    row_count,
    rows_of,
    slice_rows,
    split_rows,
)
from feedline.schema.hashing import hash_blocks, hash_rows, hash_spans
from feedline.schema.padding import pad_batches


def words(rng, count):
    """Lengths lie around the sizes at which the kernels, or NumPy, change their method."""
    letters = ["a", "b", "\0", "é"]
    sizes = rng.choice([0, 1, 2, 7, 8, 9, 14, 15, 16, 17, 32, 33, 300], count)
    return [
        "".join(letters[i] for i in rng.choice(4, size, p=[0.88, 0.08, 0.02, 0.02]))
        for size in sizes
    ]


def ragged(make_values):
    def make(rng, count):
        lengths = rng.integers(0, 12, count)
        return Ragged.from_lengths(make_values(rng, lengths.sum()), lengths)

    return make


def shaped(rng, count):
    shapes = rng.integers(0, 4, (count, 2))
    sizes = shapes.prod(axis=1)
    return Ragged.from_lengths(rng.random(sizes.sum()), sizes, shapes)


def sparse(rng, count):
    """The indices are int32 in some parts and int64 in others."""
    rows = SparseRows.from_scipy(csr_array(rng.integers(-6, 3, (count, 20)).clip(0)))
    indices = rows.indices.astype(rng.choice([np.int32, np.int64]))
    return SparseRows(rows.data, indices, rows.indptr, rows.size)


def text(rng, count):
    return TextColumn.from_array(words(rng, count + 2))[1:-1]


def strings(rng, count):
    return np.array(words(rng, count), TEXT)


def numbers(dtype, *shape):
    return lambda rng, count: rng.integers(0, 100, (count, *shape)).astype(dtype)


def either(*makers):
    return lambda rng, count: makers[rng.integers(len(makers))](rng, count)


KINDS = {
    "int8": numbers(np.int8),
    "float16": numbers(np.float16),
    "time": numbers("M8[s]"),
    "matrix": numbers(np.float32, 7),
    "no width": numbers(np.float32, 0),
    "strided": lambda rng, count: rng.random((2 * count, 3))[::-2],
    "column-major": lambda rng, count: rng.random((3, count)).T,
    "bytes": lambda rng, count: np.array([word.encode() for word in words(rng, count)], object),
    "text": text,
    "strings": strings,
    "string matrix": lambda rng, count: strings(rng, 2 * count).reshape(count, 2),
    "text or strings": either(text, strings),
    "ragged": ragged(numbers(np.int32)),
    "ragged matrices": ragged(numbers(np.uint8, 3)),
    "ragged strided": ragged(lambda rng, count: rng.random(2 * count)[::2]),
    "ragged text": ragged(either(text, strings)),
    "ragged twice": ragged(ragged(numbers(np.int64))),
    "shaped": shaped,
    "sparse": sparse,
    "list": lambda rng, count: rng.integers(0, 9, count).tolist(),
    "unlike": either(numbers(np.int32), numbers(np.float64, 2), text),
    "block": lambda rng, count: {
        "x": rng.random((count, 3)),
        "inner": {"text": text(rng, count), "sparse": sparse(rng, count)},
    },
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


def plain(row):
    if isinstance(row, dict):
        return {name: plain(value) for name, value in row.items()}
    if isinstance(row, SparseRow):
        return plain(row.data), plain(row.indices), row.size
    if isinstance(row, np.ndarray | np.generic | Ragged):
        return row.dtype, row.shape, row.tolist()
    assert not isinstance(row, TextColumn)
    return row


def plain_rows(column):
    """Rows are read one at a time, which needs none of the kernels under test."""
    if isinstance(column, dict):
        fields = zip(*map(plain_rows, column.values()), strict=True)
        return [dict(zip(column, row, strict=True)) for row in fields]
    return [plain(column[i]) for i in range(len(column))]


@each_kind
def test_gathering_and_slicing_keep_the_rows(make):
    rng = np.random.default_rng(0)
    column = make(rng, 40)
    rows = plain_rows(column)
    assert row_count(column) == 40 and list(map(plain, rows_of(column))) == rows
    for count in (0, 1, 200):
        indices = rng.integers(0, 40, count)
        taken = gather(column, indices)
        assert type(taken) is type(column) and plain_rows(taken) == [rows[i] for i in indices]
    offsets = [2, 2, 3, 17, 40]
    expected = [rows[start:stop] for start, stop in pairwise(offsets)]
    assert list(map(plain_rows, split_rows(column, offsets))) == expected
    assert plain_rows(slice_rows(column, 3, 17)) == rows[3:17]
    assert plain_rows(materialize(column)) == rows
    for outside in (-1, 41):
        with pytest.raises(IndexError):
            gather(column, np.array([outside]))
        with pytest.raises(IndexError):
            split_rows(column, [0, outside])


@each_kind
@pytest.mark.parametrize("sizes", [[9], [0, 30, 1, 0, 0, 1, 12, 0]])
def test_parts_read_as_their_concatenation(make, sizes):
    rng = np.random.default_rng(1)
    columns = [make(rng, size) for size in sizes]
    rows = [row for column in columns for row in plain_rows(column)]
    joined = concatenate(columns)
    assert plain_rows(joined) == rows
    parts = pickle.loads(pickle.dumps(Parts(columns)))
    owners, starts = np.repeat(range(len(sizes)), sizes), np.cumsum([0, *sizes])
    for picks in (rng.integers(0, len(rows), 150), np.arange(len(rows)), np.arange(0)):
        which, expected = owners[picks], [rows[i] for i in picks]
        indices = picks - starts[which]
        for taken in (parts.take_joined(picks), Parts(columns).take(which, indices)):
            assert type(taken) is type(joined) and plain_rows(taken) == expected
        read = read_parts(which, indices, lambda part, own: gather(columns[part], own))
        assert plain_rows(read) == expected
    which = rng.permutation(owners)
    unused = [iter(plain_rows(column)) for column in columns]
    assert plain_rows(interleave(columns, which)) == [next(unused[part]) for part in which]
    for part, row in [(-1, 0), (len(sizes), 0), (0, sizes[0]), (0, -1)]:
        with pytest.raises(IndexError):
            parts.take(np.array([part]), np.array([row]))
    for row in (-1, len(rows)):
        with pytest.raises(IndexError):
            parts.take_joined(np.array([row]))


def test_joined_rows_are_found_among_parts_of_any_size():
    sizes = np.random.default_rng(0).choice([0, 1, 2, 5000], 1000, p=[0.3, 0.4, 0.29, 0.01])
    whole = np.arange(sizes.sum())
    assert (Parts(np.split(whole, sizes.cumsum()[:-1])).take_joined(whole) == whole).all()


@pytest.mark.parametrize("numbers", [[5], [3, 4, 9], [2, 10**15]])
def test_read_parts_reads_each_used_part_once(numbers):
    which, calls = np.random.default_rng(0).choice(numbers, 50), []

    def read(part, indices):
        calls.append(part)
        return part + indices

    assert (read_parts(which, np.arange(50), read) == which + np.arange(50)).all()
    assert calls == numbers
    assert read_parts(which, np.arange(50), lambda part, indices: {}) == {}
    with pytest.raises(DataError, match="rows in place of"):
        read_parts(which, np.arange(50), lambda part, indices: indices[1:])


def test_gather_leaves_foreign_columns_to_their_own_take():
    class Doubles:
        def take(self, indices):
            return 2 * indices

    indices = np.array([1, 0])
    assert gather({"x": Doubles()}, indices)["x"].tolist() == [2, 0]


def test_gathered_objects_and_strings_outlive_their_source():
    item, long = object(), "x" * 99
    source = {"o": np.array([item]), "s": np.array([long], TEXT)}
    references = sys.getrefcount(item)
    taken = gather(source, np.zeros(5, int))
    assert sys.getrefcount(item) == references + 5
    source["s"][0], taken["s"][1] = "y" * 99, "z" * 400
    del source
    assert taken["s"].tolist() == [long, "z" * 400, long, long, long]


def test_threads_share_parts():
    rng = np.random.default_rng(0)
    columns = [{"a": strings(rng, 200), "b": text(rng, 200)} for _ in range(3)]
    parts, rows = Parts(columns), rows_of(concatenate(columns))
    picks = rng.integers(0, 600, (16, 2000))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda indices: materialize(parts.take_joined(indices)), picks))
    assert list(map(rows_of, results)) == [[rows[i] for i in indices] for indices in picks]


@pytest.mark.parametrize("offsets", [[-1, 2], [3, 2], [0, 5], [0, 2**62]])
def test_bad_offsets_raise(offsets):
    data, offsets, first = np.zeros(4, np.uint8), np.array(offsets), np.array([0])
    text, ragged = TextColumn(data, offsets), Ragged.unchecked(data, offsets)
    for column in (text, ragged, SparseRows.unchecked(data, np.arange(4), offsets, 4)):
        for use in (
            lambda c: gather(c, first),
            lambda c: split_rows(c, [0, 1]),
            lambda c: concatenate([c, c]),
        ):
            with pytest.raises((ValueError, IndexError)):
                use(column)
    for use in (text.tolist, text.to_array, lambda: factorize(text), ragged.to_padded):
        with pytest.raises(ValueError, match="out of order"):
            use()


def test_text_column_stands_for_its_array():
    expected = words(np.random.default_rng(0), 300)
    array = np.array(expected, TEXT)
    for source in (expected, array, array.astype(object), array[np.arange(600) // 2][::2]):
        column = TextColumn.from_array(source)
        assert column.tolist() == list(column) == column.to_array().tolist() == expected
    assert (column.shape, column.ndim, column.dtype) == ((300,), 1, TEXT)
    assert ((column == expected[0]) == (array == expected[0])).all()
    assert (column.to_array() == array).all()
    assert as_column(column) is column and feature_of(column) == Text()
    assert feature_of(Ragged(column, [0, 300])) == feature_of(Ragged(array, [0, 300]))
    part = column[7:20]
    assert part.data is column.data and part[-1] == expected[19]
    assert column[::-3].tolist() == expected[::-3]
    data, offsets = flatten_text(part)
    assert data.tobytes() == "".join(expected[7:20]).encode() and offsets[0] == 0
    assert part.nbytes == data.nbytes + offsets.nbytes
    restored = pickle.loads(pickle.dumps(part))
    assert restored.tolist() == expected[7:20] and len(restored.data) == len(data)


@pytest.mark.parametrize("item", [None, b"a", 1, "\ud800"])
def test_text_column_takes_only_text(item):
    with pytest.raises(DataError):
        TextColumn.from_array(["a", item])


def test_materialize_converts_all_text_and_nothing_else():
    column = TextColumn.from_array(["a", "b"])
    block = {"x": np.arange(2), "d": {"t": column}, "r": Ragged(column, [0, 0, 2])}
    result = materialize(block)
    assert type(result["d"]["t"]) is type(result["r"].values) is np.ndarray
    assert result["x"] is block["x"] and materialize(result) is result


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_factorize_ranks_text_by_its_bytes(count):
    texts = words(np.random.default_rng(0), count)
    encoded = [word.encode() for word in texts]
    ranks = {word: rank for rank, word in enumerate(sorted(set(encoded)))}
    for column in (TextColumn.from_array(texts), np.array(texts, TEXT), np.array(encoded, object)):
        codes, distinct = factorize(column)
        assert (codes.tolist(), distinct) == ([ranks[word] for word in encoded], len(ranks))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">i4", "u8", "f2", "f4", "f8", "c8", "M8[s]"])
def test_factorize_equals_numpy(dtype):
    column = np.random.default_rng(0).integers(-2000, 2000, 6000).astype(dtype)[::2]
    if column.dtype.kind in "fc":
        column[:5] = np.nan, -np.nan, 0.0, -0.0, np.inf
    elif column.dtype.kind == "M":
        column[:2] = "NaT"
    for own in (column, np.sort(column), np.sort(column[2:]), column[:1], column[:0]):
        distinct, expected = np.unique(own, return_inverse=True)
        codes, count = factorize(own)
        assert (codes.dtype, codes.tolist(), count) == (np.int64, expected.tolist(), len(distinct))
        codes, count = factorize(own, in_order=False)
        pairs = set(zip(codes.tolist(), expected.tolist(), strict=True))
        assert len(pairs) == count == len(distinct) and set(codes.tolist()) == set(range(count))


@pytest.mark.parametrize("lengths", [[], [0], [3], [0, 5, 0, 0, 1, 900, 2, 0]])
def test_a_locator_finds_each_row(lengths):
    locator, total = Locator(lengths), sum(lengths)
    found = zip(*(each.tolist() for each in locator.find(np.arange(total))), strict=True)
    assert list(found) == [(part, i) for part, size in enumerate(lengths) for i in range(size)]
    with pytest.raises(IndexError):
        locator.find(np.array([total]))


@pytest.mark.parametrize(
    "column",
    [
        np.array([1, np.nan, 0]),
        np.array([[1, 2], [3, np.nan], [0, 0]]),
        np.array([1, "NaT", 0], "M8[s]"),
        np.array(["a", "", " "], TEXT),
        TextColumn.from_array(["", "a", "", " "])[1:],
        *(np.array([b"a", gap, 0], object) for gap in (None, b"", "", np.nan)),
        [1.5, None, 0],
        Ragged([1, np.nan, 2], [0, 1, 3, 3]),
        Ragged(TextColumn.from_array(["a", "b", ""]), [0, 1, 3, 3]),
        SparseRows([1, np.nan], [0, 0], [0, 1, 2, 2], 1),
        {"a": np.arange(3), "b": {"c": np.array([1, np.nan, 0])}},
    ],
)
def test_missing_rows(column):
    assert missing_rows(column).tolist() == [False, True, False]
    assert missing_rows(slice_rows(column, 0, 0)).shape == (0,)


def test_group_rows_is_a_stable_sort():
    which = np.random.default_rng(0).choice([0, 2, 3], 100)
    order, offsets = group_rows(which, 5)
    groups = [order[start:stop].tolist() for start, stop in pairwise(offsets)]
    assert groups == [np.flatnonzero(which == group).tolist() for group in range(5)]
    with pytest.raises(IndexError):
        group_rows(which, 3)


@pytest.mark.parametrize("value", [None, 0, 7])
@pytest.mark.parametrize("length", [None, 11, 700])
@pytest.mark.parametrize("kind", ["ragged", "ragged matrices", "ragged strided", "matrix"])
def test_pad_batches_equals_padding_each_row(kind, length, value):
    batches = split_rows(KINDS[kind](np.random.default_rng(0), 30), [0, 0, 1, 10, 30])
    inner = batches[0].shape[2:]
    results = pad_batches(batches, value, length and (length, *inner))
    for batch, result in zip(batches, results, strict=True):
        longest = length or batch.shape[1] or max(map(len, batch), default=0)
        expected = np.full((len(batch), longest, *inner), value or 0, batch.dtype)
        for target, row in zip(expected, batch, strict=True):
            target[: len(row)] = row
        np.testing.assert_array_equal(result, expected, strict=True)


def test_text_is_padded_as_strings():
    column = Ragged(TextColumn.from_array(["a", "b", "c"]), [0, 1, 3])
    assert column.to_padded("-").tolist() == [["a", "-"], ["b", "c"]]


@pytest.mark.parametrize("given", [np.int32, np.int64])
@pytest.mark.parametrize(("size", "index_type"), [(5, np.int32), (2**31 + 5, np.int64)])
def test_to_scipy_is_a_copy_with_the_narrowest_indices(given, size, index_type):
    rows = SparseRows([1.0, 2.0, 3.0], np.array([4, 0, 1], given), [0, 2, 3], size)
    pickled, matrix = pickle.dumps(rows), rows.to_scipy()
    assert matrix.indices.dtype == matrix.indptr.dtype == index_type
    matrix.check_format()
    matrix.sort_indices()
    assert (matrix.shape, matrix[0, 4], matrix.data.tolist()) == ((2, size), 1, [2, 1, 3])
    assert not rows.to_scipy().has_sorted_indices
    assert (rows.data.tolist(), rows.indices.tolist()) == ([1, 2, 3], [4, 0, 1])
    assert pickle.dumps(rows) == pickled
    assert rows[:1].indices.dtype == rows[0].indices.dtype == np.int64
    with pytest.raises(ValueError, match="indices must lie"):
        SparseRows([1.0], np.array([-(2**31)], given), [0, 1], size)


@pytest.mark.parametrize("block_size", [1, 7, 32, 100, 1000, 4096])
def test_hash_blocks_is_xxh64(block_size):
    data = np.random.default_rng(0).bytes(1000)
    blocks = [data[start : start + block_size] for start in range(0, 1000, block_size)]
    hashes = hash_blocks(data, block_size, np.arange(len(blocks))[::-1].copy())
    assert hashes.tolist() == [xxhash.xxh64_intdigest(block) for block in reversed(blocks)]
    for outside in (-1, len(blocks)):
        with pytest.raises(IndexError):
            hash_blocks(data, block_size, np.array([outside]))


@pytest.mark.parametrize("sizes", [[0], [8], [0, 8], [40], range(100)], ids=str)
def test_hash_spans_keeps_the_order_of_strings_of_any_sizes(sizes):
    rng = np.random.default_rng(0)
    strings = [rng.bytes(size) for size in rng.choice(sizes, 2049)]
    data, offsets = np.frombuffer(b"".join(strings), np.uint8), np.cumsum([0, *map(len, strings)])
    expected = [xxhash.xxh64_intdigest(string) >> 2 for string in strings]
    assert hash_spans(data, offsets, 2**62).tolist() == expected
    for wrong in ([-1, 0], [0, len(data) + 1], [1, 0], [0, 2**63 - 1, -2, 0]):
        with pytest.raises(ValueError, match="out of order"):
            hash_spans(data, np.array(wrong), 2)


def test_hashing_reads_nothing_before_or_after_its_text():
    size = mmap.PAGESIZE
    before, page, after = np.frombuffer(mmap.mmap(-1, 3 * size), np.uint8).reshape(3, size)
    for guard in (before, after):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), size, 0)
    page[:] = np.random.default_rng(0).integers(0, 256, size)
    for length in range(100):
        offsets = np.arange(38) * length  # So many strings of one size are hashed in step.
        for data in (page[: offsets[-1]], page[size - offsets[-1] :]):
            strings = [data[start:stop].tobytes() for start, stop in pairwise(offsets)]
            alone, joined = hash_spans(data, offsets, 2**62), hash_rows([(data, offsets)], 2**62)
            assert alone.tolist() == [xxhash.xxh64_intdigest(s) >> 2 for s in strings]
            assert joined.tolist() == [xxhash.xxh64_intdigest(b"\0" + s) >> 2 for s in strings]


@pytest.mark.parametrize("prefix", [b"", b"7/0", b"a prefix that is longer than sixteen bytes"])
@pytest.mark.parametrize("with_sizes", [False, True])
@pytest.mark.parametrize("kinds", ["n", "nn", "t", "tn", "ntt"])
def test_hash_rows_is_the_hash_of_each_joined_row(kinds, with_sizes, prefix):
    rng, rows, columns, cells = np.random.default_rng(0), 1100, [], []
    for kind in kinds:
        if kind == "n":
            columns.append(rng.integers(-(2**63), 2**63, rows))
            cells.append([number.tobytes() for number in columns[-1]])
        else:
            cells.append([rng.bytes(size) for size in rng.choice([0, 1, 5, 16, 17, 70], rows)])
            data = np.frombuffer(b"".join([b"skipped", *cells[-1]]), np.uint8)
            columns.append((data, np.cumsum([7, *map(len, cells[-1])])))

    def expected(keys):
        leads = [len(key).to_bytes(4, "little") if with_sizes else b"\0" for key in keys]
        joined = prefix + b"".join(map(bytes.__add__, leads, keys))
        return -1 if with_sizes and not all(keys) else xxhash.xxh64_intdigest(joined) >> 2

    found = hash_rows(columns, 2**62, prefix, with_sizes)
    assert found.tolist() == list(map(expected, zip(*cells, strict=True)))
    with pytest.raises(ValueError, match="one key in each column"):
        hash_rows([*columns, np.arange(3)], 2)


def test_arrow_views_flatten_to_their_text():
    pa = pytest.importorskip("pyarrow")
    texts = [None if size % 7 == 3 else "é" * (size // 2) + "x" * (size % 2) for size in range(40)]
    views = pa.concat_arrays([pa.array(texts, pa.string_view()) for _ in range(3)])
    for part in (views, views[13:101], views[:0], views.slice(4, 6)):
        flat = TextColumn(*flatten_views(part.buffers(), part.offset, len(part)))
        assert flat.tolist() == [text or "" for text in part.to_pylist()]


@pytest.mark.parametrize("view", [(20, 0, 1, 0), (20, 0, 0, 1), (13, 0, 2**32 - 1, 1)])
def test_a_view_outside_its_buffers_is_refused_unless_it_is_null(view):
    views = np.array(view, np.uint32).tobytes()
    with pytest.raises(ValueError, match="outside its buffers"):
        flatten_views([None, views, bytes(20)], 0, 1)
    assert flatten_views([b"\0", views, bytes(20)], 0, 1)[1].tolist() == [0, 0]
    with pytest.raises(ValueError, match="cut short"):
        flatten_views([None, views, bytes(20)], 1, 1)
