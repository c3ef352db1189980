"""A user's own feature works with every source, or is refused."""

import io
from pathlib import Path

import numpy as np
import pytest

from feedline.core import GeneratorDataset, read
from feedline.csv import read_csv
from feedline.mocking import fake, mock_data
from feedline.schema import BBox, DataError, Feature, Schema, Tensor, Text


class Percent(Feature):
    dtype = np.float32

    def __init__(self, whole=100):
        self.whole = whole

    def encode_example(self, value):
        return float(value.removesuffix("%")) / self.whole


class Colour(Feature):
    shape, dtype = (3,), np.uint8

    def encode_example(self, value):
        return int(value[1:], 16)

    def stored(self):
        return Tensor((), np.int32)

    def decode_example(self, stored):
        return [stored >> 16, stored >> 8 & 255, stored & 255]


class Doubled(Feature):
    dtype = np.int64

    def encode_example(self, value):
        return int(value)

    def decode_example(self, stored):
        return 2 * stored


@pytest.fixture(autouse=True)
def rates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rates.csv").write_text("v\n50%\n")


def assert_column(dataset, expected):
    np.testing.assert_array_equal(dataset.to_arrays()["v"], expected, strict=True)


@pytest.mark.parametrize(
    ("feature", "text", "expected"),
    [
        (Percent(), "50%", np.float32([0.5])),
        (Colour(), "#010203", np.uint8([[1, 2, 3]])),
        (Doubled(), "4", np.int64([8])),
    ],
)
def test_sources_agree(feature, text, expected):
    pytest.importorskip("pyarrow")
    Path("a.jsonl").write_text(f'{{"v": "{text}"}}')
    generated = GeneratorDataset([{"v": text}], schema={"v": feature}, shuffle=False)
    for dataset in (generated, generated.cache("kept"), read("a.jsonl", types={"v": feature})):
        assert_column(dataset, expected)
    if not feature.shape:
        assert_column(read_csv(io.StringIO(f"v\n{text}"), types={"v": feature}), expected)


def test_a_cache_follows_the_features_state_and_is_read_without_its_class(monkeypatch):
    for whole in (100, 200):
        cached = read_csv("rates.csv", types={"v": Percent(whole)}).cache("kept")
        assert_column(cached, np.float32([50 / whole]))
    monkeypatch.delitem(Feature._kinds, "Percent")
    assert_column(read("kept"), np.float32([0.25]))


def test_fake_values_have_its_dtype_or_are_refused():
    with mock_data(3, schemas={"*.csv": {"v": str}}):
        mocked = read_csv("rates.csv", types={"v": Percent()})
    assert_column(mocked, fake({"v": np.float32}, 3).to_arrays()["v"])
    with pytest.raises(DataError, match=r"Colour\(\), which refuses random values"):
        fake({"v": Colour()}, 1)[0]


def test_arrow_refuses_values_that_do_not_fit_the_feature():
    arrow = pytest.importorskip("feedline.arrow")

    class Undeclared(Feature):
        pass

    with pytest.raises(DataError, match="column 'v': it holds float64"):
        arrow.to_arrow({"v": np.ones(2)}, {"v": Undeclared()})
    with pytest.raises(DataError, match="column 'v': it cannot be read as Percent"):
        arrow.to_block(arrow.to_arrow({"v": np.ones(2)}), {"v": Percent()})


def test_json_does_not_make_up_arguments():
    with pytest.raises(DataError, match=r"define arguments\(\)"):
        Schema.from_json(Schema({"v": Percent(200)}).to_json())


def test_json_finds_the_latest_class_of_a_name():
    for _ in range(2):
        latest = type("Redefined", (Feature,), {})
        assert type(Schema.from_json(Schema({"v": latest()}).to_json())["v"]) is latest


@pytest.mark.parametrize("base", [Tensor, Text])
def test_an_encoder_that_readers_would_skip_is_refused(base):
    with pytest.raises(TypeError, match="Subclass Feature"):
        type("Checked", (base,), {"encode_example": lambda self, value: value})


def test_a_generators_boxes_are_checked():
    with pytest.raises(DataError, match="is not a box"):
        list(GeneratorDataset([{"v": [1.0, 1.0, 0.0, 0.0]}], schema={"v": BBox()}))
