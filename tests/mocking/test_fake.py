import random
import subprocess
import sys

import numpy as np
import pytest

from feedline.catalog import DatasetBuilder, SkipDecoding, load
from feedline.mocking import fake, mock_data
from feedline.schema import (
    Audio,
    BBox,
    Bytes,
    ByteText,
    ClassLabel,
    Feature,
    Hashed,
    Image,
    Json,
    LabeledImage,
    Schema,
    Sequence,
    Sparse,
    Tensor,
    Text,
    Timestamp,
)

WORDS = Sequence(Text())
EVERY_KIND = Schema(
    {
        "flag": bool,
        "small": np.int8,
        "real": np.float32,
        "grid": Tensor((None, 2, None), np.float16),
        "rows": Tensor((None, 0), np.int32),
        "text": Text(),
        "blob": Bytes(),
        "texts": Tensor((None, 2), str),
        "label": ClassLabel(["a", "b"]),
        "site": Hashed(7),
        "time": Timestamp(),
        "day": Timestamp(unit="D"),
        "any_image": Image((None, None, None)),
        "depth": Image((2, None, 1), np.float32),
        "clip": Sequence(Image((2, 2, 3), np.uint16), 3),
        "sound": Audio(),
        "ids": ByteText(),
        "sparse": Sparse(10**9),
        "things": Sequence(
            {"box": BBox(), "crop": Image((None, 2, 1)), "words": WORDS, "more": WORDS}
        ),
        "nested": {"deeper": {"wide": BBox("XYWH")}},
    }
)


def plain(value):
    if isinstance(value, dict):
        return {name: plain(inner) for name, inner in value.items()}
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def test_values_follow_the_draw_order_of_2020():
    schema = {
        "z": Tensor((None, 2), np.float32),
        "b": {"y": Text(), "x": ClassLabel(num_classes=1000)},
        "c": ByteText(),
        "a": Image((None, None, 3)),
        "d": Tensor((3,), np.int8),
    }
    numbers, letters = np.random.RandomState(5), random.Random(5)
    rows = list(fake(schema, 300, seed=5))
    assert len(rows) == 300
    for row in rows:
        assert list(row) == list(schema)
        image = numbers.randint(0, 255, (numbers.randint(5, 50), numbers.randint(5, 50), 3))
        np.testing.assert_array_equal(row["a"], image.astype(np.uint8), strict=True)
        assert row["b"]["x"] == numbers.randint(0, 1000, [])
        text = "".join(letters.choice(" abcdefghij") for _ in range(letters.randint(10, 20)))
        assert row["b"]["y"] == text
        assert row["c"].tolist() == numbers.randint(0, 257, numbers.randint(5, 50)).tolist()
        assert row["d"].tolist() == numbers.randint(0, 255, 3).astype(np.int8).tolist()
        reals = numbers.random_sample((numbers.randint(5, 50), 2)).astype(np.float32)
        np.testing.assert_array_equal(row["z"], reals, strict=True)


def test_every_kind_of_feature_accepts_its_fake_values():
    ds = fake(EVERY_KIND, 12)
    assert ds.schema == EVERY_KIND
    block = ds.to_arrays()
    for name, feature in EVERY_KIND.items():
        if not isinstance(block[name], dict):
            assert block[name].dtype == feature.dtype, name
        if name not in ("site", "blob"):
            for row in ds.select(name).take(2):
                feature.encode_example(row[name])
    assert set(block["flag"]) == {False, True}
    assert block["site"].max() < 7
    assert isinstance(block["blob"][0], bytes)


def test_the_leaves_of_a_sequence_share_its_length():
    things = fake({"things": EVERY_KIND["things"]}, 9).to_arrays()["things"]
    assert len({tuple(column.lengths) for column in things.values()}) == 1
    assert len(set(things["box"].lengths)) > 1
    assert things["words"].values.lengths.tolist() != things["more"].values.lengths.tolist()
    assert (things["box"].values[:, :2] <= things["box"].values[:, 2:]).all()


def test_masks_stay_within_their_classes():
    assert fake({"m": LabeledImage((9, 9, 1), num_classes=3)}, 4).to_arrays()["m"].max() == 2


def test_rows_do_not_depend_on_the_count_the_order_or_the_columns_read():
    schema = {"x": Tensor((500,), np.float64), "ids": ByteText(), "text": str}
    rows = list(map(plain, fake(schema, 400, missing=0.1).drop("x")))
    order = np.random.default_rng(0).permutation(400)
    endless = fake(schema, 10**15, missing=0.1).drop("x")
    assert list(map(plain, endless.sample(order))) == [rows[i] for i in order]
    assert list(map(plain, fake(schema, 3, missing=0.1).drop("x"))) == rows[:3]
    assert list(fake(schema, 0)) == []


def test_batches_cannot_change_later_passes():
    ds = fake({"x": np.int64}, 4)
    before = ds.to_arrays()["x"].tolist()
    next(iter(ds.batch(4)))["x"][:] = -1
    assert ds.to_arrays()["x"].tolist() == before


def test_gaps_replace_values_and_change_no_others():
    schema = {name: EVERY_KIND[name] for name in ("real", "text", "blob", "time", "small", "label")}
    full, gappy = (fake(schema, 2000, missing=share).to_arrays() for share in (0, 0.3))
    gaps = {
        "real": np.isnan(gappy["real"]),
        "text": gappy["text"] == "",
        "blob": gappy["blob"] == b"",
        "time": np.isnat(gappy["time"]),
    }
    for name in schema:
        changed = full[name] != gappy[name]
        assert (changed == gaps.get(name, False)).all()
        assert name not in gaps or 0.25 < changed.mean() < 0.35
    assert (gaps["real"] != gaps["text"]).any()


def test_a_users_feature_is_encoded_and_decoded():
    class Shouted(Feature):
        dtype = Text.dtype

        def encode_example(self, value):
            return value.strip()

        def decode_example(self, stored):
            return stored.upper()

    assert fake({"x": Shouted()}, 1)[0]["x"] == "F DHGFDGEICHBDBA"


@pytest.mark.parametrize(
    "arguments",
    [
        ({}, 1),
        ({"x": int}, -1),
        ({"x": int}, 1, -1),
        ({"x": int}, 1, 0, 2),
        ({"x": Tensor(10**12)}, 1),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments):
    with pytest.raises(ValueError, match=r"must be|no columns|between|values in a row"):
        fake(*arguments)


def test_mocking_loads_no_heavy_library():
    program = (
        "import sys\n"
        "from feedline.mocking import mock_data\n"
        "from feedline.catalog import load\n"
        "with mock_data(): list(load('imagenet2012', 'train'))\n"
        "assert not {'PIL', 'aiohttp', 'fsspec', 'scipy', 'pytest', 'torch'} & set(sys.modules)\n"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_scalars_and_texts_are_those_of_numpy_and_python():
    bounds = [1, 2, 3, 256, 257, 2**32, 2**32 + 1]
    schema = {f"n{number}": Hashed(bound) for number, bound in enumerate(bounds)} | {"text": str}
    numbers, letters = np.random.RandomState(9), random.Random(9)
    for row in fake(schema, 500, seed=9):
        text = "".join(letters.choice(" abcdefghij") for _ in range(letters.randint(10, 20)))
        assert list(row.values()) == [*(numbers.randint(0, bound) for bound in bounds), text]


def test_unknown_sizes_that_multiply_past_the_limit_are_refused():
    with pytest.raises(ValueError, match="over 268,435,456 values in a row of shape"):
        fake({"x": Tensor((None,) * 8, np.uint8)}, 1)[0]


@pytest.mark.parametrize("size", [16, 17, 623, 624, 625, 5000])
def test_long_rows_are_those_of_numpy(size):
    schema = {"a": Tensor(size, np.uint8), "b": Tensor(size, float), "c": Tensor(size, np.int32)}
    numbers = np.random.RandomState(2**32 - 1)
    for row in fake(schema, 40, seed=2**32 - 1):
        np.testing.assert_array_equal(row["a"], numbers.randint(0, 255, size))
        np.testing.assert_array_equal(row["b"], numbers.random_sample(size))
        np.testing.assert_array_equal(row["c"], numbers.randint(0, 255, size))


def test_sparse_rows_are_those_of_numpy():
    numbers = np.random.RandomState(0)
    for row in fake({"x": Sparse(100, np.int32)}, 20):
        indices = np.unique(numbers.randint(0, 100, min(numbers.randint(5, 50), 25)))
        assert row["x"].indices.tolist() == indices.tolist()
        assert row["x"].data.tolist() == numbers.randint(1, 128, len(indices)).tolist()


def test_images_are_the_same_as_pixels_and_as_files():
    class Pictures(DatasetBuilder):
        schema = Schema(
            {name: EVERY_KIND[name] for name in ("any_image", "depth", "clip", "things")}
        )

    with mock_data(5):
        pixels = load(Pictures, "train").to_arrays()
        files = load(Pictures, "train", decoders=dict.fromkeys(pixels, SkipDecoding())).to_arrays()
    assert files["any_image"][0].startswith(b"\x89PNG")
    files["things"] = {"crop": files["things"]["crop"]}
    pixels["things"] = {"crop": pixels["things"]["crop"]}
    assert plain(Pictures.schema.decode_column(files)) == plain(pixels)


@pytest.mark.parametrize("given", [None, lambda *_, **__: [{"one": {"a": []}, "two": [{}, {}]}]])
def test_changing_a_json_value_leaves_later_passes_alone(given):
    class Notes(DatasetBuilder):
        schema = Schema({"one": Json(), "two": Sequence(Json(), 2)})

    with mock_data(3, as_dataset_fn=given):
        notes = load(Notes, "train")
    before = repr(list(notes))
    for row in notes:
        row["one"]["seen"] = row["two"][0]["seen"] = True
    assert repr(list(notes)) == before
