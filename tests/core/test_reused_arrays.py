"""New arrays of a function or a source are handed on as they are, and reused ones are copied."""

import io
import weakref

import numpy as np
import pytest

from feedline.core import GeneratorDataset, from_arrays, from_source
from feedline.schema import Schema

ROWS = np.arange(40)


def as_it_is(kept, values):
    kept.append(values.copy())
    return {"v": kept[-1]}


def as_a_view(kept, values):
    kept.append(values.copy())
    return {"v": kept[-1][:]}


def with_a_view_kept(kept, values):
    new = values.copy()
    kept.append(new[:])
    return {"v": new}


def in_a_kept_dict(kept, values):
    kept.append({"v": values.copy()})
    return kept[-1]


def in_a_buffer(kept, values):
    kept.append(bytearray(values.tobytes()))
    return {"v": np.frombuffer(kept[-1], values.dtype)}


def by_a_weak_reference(kept, values):
    new = values.copy()
    kept.append(weakref.ref(new))
    return {"v": new}


def read_only(kept, values):
    new = values.copy()
    new.flags.writeable = False
    return {"v": new}


def overwrite(held):
    held = held() if callable(held) else held["v"] if isinstance(held, dict) else held
    if held is not None:
        np.frombuffer(held, np.uint8)[:] = 255


def by_function(make):
    return from_arrays({"v": ROWS}).map_batches(lambda block: make(block["v"]))


def by_table(make):
    class Table:
        schema = Schema({"v": ROWS.dtype})

        def __len__(self):
            return len(ROWS)

        def gather(self, indices, columns):
            return make(ROWS[indices])

    return from_source(Table())


@pytest.mark.parametrize("dataset", [by_function, by_table])
@pytest.mark.parametrize(
    "give",
    [
        as_it_is,
        as_a_view,
        with_a_view_kept,
        in_a_kept_dict,
        in_a_buffer,
        by_a_weak_reference,
        read_only,
    ],
)
def test_a_batch_is_writable_and_does_not_change_with_what_its_maker_kept(dataset, give):
    kept = []
    batches = [batch["v"] for batch in dataset(lambda values: give(kept, values)).batch(8)]
    for held in kept:
        overwrite(held)
    assert np.concatenate(batches).tolist() == ROWS.tolist()
    assert all(batch.flags.writeable for batch in batches)


@pytest.mark.parametrize("dataset", [by_function, by_table])
def test_a_new_array_is_not_copied(dataset):
    addresses = []

    def make(values):
        new = values + 0
        addresses.append(new.ctypes.data)
        return {"v": new}

    batches = dataset(make).batch(len(ROWS))
    list(batches)  # The first pass reads in pieces, to learn the schema.
    (batch,) = batches
    assert batch["v"].ctypes.data == addresses[-1]


def test_one_array_under_two_names_becomes_two():
    rows = from_arrays({"v": ROWS}).map_batches(lambda block: dict.fromkeys("ab", block["v"] + 1))
    (batch,) = rows.batch(len(ROWS))
    assert not np.shares_memory(batch["a"], batch["b"])


def ragged_rows():
    return ({"v": v, "x": np.zeros(v + 1)} for v in range(40))


def increased(x):
    x += 1
    return x


def test_a_change_in_place_does_not_reach_the_recording_of_an_iterator():
    rows = GeneratorDataset(ragged_rows()).map(increased, "x")
    for _ in range(2):
        assert {value for row in rows for value in row["x"].tolist()} == {1}


def test_the_results_of_flat_map_do_not_share_their_other_columns():
    rows = GeneratorDataset(ragged_rows).flat_map(lambda v: [v, v], "v").map(increased, "x")
    assert {value for row in rows for value in row["x"].tolist()} == {1}


def test_an_image_that_is_painted_again_for_each_row_is_copied():
    canvas = pytest.importorskip("PIL.Image").new("L", (1, 1))

    def paint(v):
        canvas.putpixel((0, 0), int(v))
        return canvas

    found = from_arrays({"v": ROWS}).map(paint, "v").to_arrays()["v"]
    assert found.ravel().tolist() == ROWS.tolist()


def test_flat_map_gives_each_frame_of_a_file(tmp_path):
    image, sequence = pytest.importorskip("PIL.Image"), pytest.importorskip("PIL.ImageSequence")
    first, *others = (image.new("L", (1, 1), shade) for shade in range(5))
    first.save(tmp_path / "stack.tiff", save_all=True, append_images=others)
    files = from_arrays({"v": [str(tmp_path / "stack.tiff")]}).map(image.open, "v")
    frames = files.flat_map(sequence.Iterator, "v")
    assert frames.to_arrays()["v"].ravel().tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("is_in_memory", [False, True])
def test_map_gives_each_frame_of_a_file_that_it_keeps_open(tmp_path, is_in_memory):
    image, path = pytest.importorskip("PIL.Image"), tmp_path / "stack.tiff"
    first, *others = (image.new("L", (2, 1), shade) for shade in range(5))
    first.save(path, save_all=True, append_images=others)
    with image.open(io.BytesIO(path.read_bytes()) if is_in_memory else path) as stack:

        def frame(v):
            stack.seek(v)
            return stack

        numbers = [0, 1, 0, 0, 4, 0, 2] * 5
        found = from_arrays({"v": numbers}).map(frame, "v").to_arrays()["v"]
    assert found[:, 0, 0].tolist() == numbers
