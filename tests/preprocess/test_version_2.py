"""The saved form of everything that version 1 could not hold."""

import json
from pathlib import Path

import numpy as np
import pytest

from feedline.preprocess import (
    Cross,
    Lookup,
    OneHot,
    Preprocessor,
    Standardize,
    TimeParts,
    Vocabulary,
)
from feedline.schema import DataError

SAVED = Path(__file__).with_name("preprocessor-v2.json")
ROWS = {
    "city": ["Oslo", "Lima", "Oslo", "Åre"],
    "age": [20, 40, 30, 40],
    "price": [1.0, 3.0, 1.0, 3.0],
    "at": np.array(["2024-01-01T00", "2024-07-01T00", "NaT", "2024-01-01T12"], "M8[s]"),
}


def fit():
    cities = {
        "city": ["Oslo", "Lima", "Åre"],
        "since": ROWS["at"][[0, 1, 2]],
        "near": ["Åre|Lima", "", "Oslo"],
        "codes": [[b"\xff"], [b"a", b"\xff"], []],
        "height": np.float32([[1, 2], [3, 4], [3, 2]]),
    }
    transforms = {
        "x": [Standardize("age", group="city"), OneHot("codes"), Standardize("height")],
        "ids": [
            Vocabulary("city", shared="cities"),
            Cross(["city", "age"], 1000),
            TimeParts(["at", "since"], "hour", time_zone="Europe/Oslo"),
        ],
        "near": Vocabulary("near", separator="|", shared="cities"),
    }
    targets = {"y": Standardize("price"), "label": Vocabulary("age")}
    lookup = Lookup(cities, "city", defaults={})
    return Preprocessor.fit(ROWS, transforms, lookups=[lookup], targets=targets)


def test_version_2_still_loads_with_its_fingerprint():
    saved = Preprocessor.from_json(SAVED.read_text())
    out = saved(ROWS)
    assert out["ids"].tolist() == [[2, 103, 2, 2], [1, 320, 3, 3], [2, 492, 0, 2], [3, 867, 14, 0]]
    assert out["near"].tolist() == [[3, 1], [], [3, 1], [2]]
    assert out["x"][0].indices.tolist() == [0, 2, 3, 4]
    np.testing.assert_allclose(out["x"][0].data, [-1, 1, -1, -(3**-0.5)], rtol=1e-6)
    assert (out["y"].tolist(), out["label"].tolist()) == ([-1, 1, -1, 1], [0, 2, 1, 2])
    assert saved.fingerprint() == fit().fingerprint() == "b975a05f9b9e6b749a67ee506f94f7d1"


def test_a_rewritten_file_is_the_same_preprocessor():
    rewritten = json.dumps(json.loads(SAVED.read_text()), sort_keys=True, indent=2)
    assert Preprocessor.from_json(rewritten) == fit()


def test_what_version_1_can_hold_is_saved_as_version_1():
    transforms = {"x": Standardize("age"), "ids": [Vocabulary("city"), TimeParts("at")]}
    assert json.loads(Preprocessor.fit(ROWS, transforms).to_json())["version"] == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"dtype": "float32"', '"dtype": "object"', "must hold numbers or times"),
        ('"shape": [4, 2]', '"shape": [2, 4]', "equally many rows"),
        ('"shape": [4, 2]', '"shape": [4, 0]', "cannot have the shape"),
        ('"defaults": true', '"defaults": false', "equally many keys and values"),
        ('"text": "T3Nsb0xpbWHDhXJl"', '"text": "T3Nsb09zbG/DhXJl"', "both have city=.Oslo."),
        ('"text": "T3Nsb0xpbWHDhXJl"', '"text": "T3Nsb0xpbcOFYXJl"', "is not UTF-8"),
        ('"text": "T3Nsb0xpbWHDhXJl"', '"text": "T3Nsb0xpbWH/hXJl"', "is not UTF-8"),
        ('"text": "T3Nsb0xpbWHDhXJl"', '"text": "T3Ns"', "offsets must run"),
        ('"keys": [["city"', '"keys": [["town"', "a lookup reads 'town'"),
        ('"shared": [["cities"', '"shared": [["towns"', "'cities' is missing"),
        ('"columns": ["city", "age"]', '"columns": ["city"]', "cannot read 'city'"),
        ("Europe/Oslo", "Europe/Olso", "'Europe/Olso' is unknown"),
    ],
)
def test_damage_is_refused(old, new, message):
    with pytest.raises(DataError, match=message):
        Preprocessor.from_json(SAVED.read_text().replace(old, new))
