"""Targets, and the way back from a prediction."""

import numpy as np
import pytest

from feedline.preprocess import (
    LogScale,
    Lookup,
    OneHot,
    Preprocessor,
    Standardize,
    Vocabulary,
)
from feedline.schema import ClassLabel, DataError

ROWS = {
    "age": [1, 2, 3, 4],
    "shop": ["a", "b", "a", "b"],
    "price": [-10.0, 200.0, 30.0, 600.0],
    "pet": ["dog", "cat", "dog", "eel"],
    "next": [[1, 2], [3, 5], [8, 13], [21, 34]],
    "tags": ["x|y", "", "y", "z"],
}


def fitted(transforms=None, **targets):
    pre = Preprocessor.fit(ROWS, transforms or {"x": Standardize("age")}, targets=targets)
    return Preprocessor.from_json(pre.to_json())


def test_targets_agree_with_scikit_learn():
    theirs = pytest.importorskip("sklearn.preprocessing")
    out = fitted(y=Standardize("price"), label=Vocabulary("pet"))(ROWS)
    np.testing.assert_allclose(out["y"], theirs.scale(ROWS["price"]), atol=1e-6)
    assert out["label"].tolist() == theirs.LabelEncoder().fit_transform(ROWS["pet"]).tolist()


def test_a_request_has_no_targets():
    pre = fitted(y=Standardize("price"), label=Vocabulary("pet"))
    assert list(pre.input_schema) == ["age"]
    assert list(pre({"age": 3})) == ["x"]
    assert list(pre({"age": 3, "pet": "cat"})) == ["x", "label"]
    assert list(pre(ROWS)) == ["x", "y", "label", "shop", "next", "tags"]
    assert (pre.sizes, pre.widths) == ({"label": [3]}, {"x": 1, "y": 1, "label": 1})
    assert pre.vocabulary("pet") == pre.vocabulary("label") == ["cat", "dog", "eel"]


@pytest.mark.parametrize(
    ("transform", "wanted"),
    [
        (Standardize("price"), ROWS["price"]),
        (LogScale("price"), ROWS["price"]),
        (LogScale("price", standardize=False), ROWS["price"]),
        (LogScale("price", group="shop"), ROWS["price"]),
        (Standardize("next", group="shop"), ROWS["next"]),
        ([Standardize("age"), LogScale("price", group="shop")], np.c_[ROWS["age"], ROWS["price"]]),
    ],
)
def test_numbers_are_turned_back(transform, wanted):
    pre = fitted(y=transform)
    out = pre(ROWS)
    back = pre.inverse("y", out["y"], out)
    assert (back.shape, back.dtype) == (np.shape(wanted), np.float64)
    np.testing.assert_allclose(back, wanted, rtol=1e-5)
    row = pre({name: column[3] for name, column in ROWS.items()})
    np.testing.assert_allclose(pre.inverse("y", row["y"], row), wanted[3], rtol=1e-5)
    assert pre.inverse("y", out["y"][:0], {"shop": []}).shape == back[:0].shape


def test_a_target_of_one_number_is_turned_back_in_any_shape():
    pre = fitted(y=Standardize("price", group="shop"))
    assert list(pre.input_schema) == ["age", "shop"]
    horizons = [[-1, 0, 1], [1, 1, np.nan]]
    back = pre.inverse("y", horizons, {"shop": ["a", "b"]})
    np.testing.assert_array_equal(back, [[-10, 10, 30], [600, 600, np.nan]])


def test_a_group_may_come_from_a_lookup():
    lands = Lookup({"shop": ["a", "b"], "land": ["FR", "BR"]}, "shop")
    targets = {"y": Standardize("price", group="land")}
    pre = Preprocessor.fit(ROWS, {"x": Standardize("age")}, lookups=lands, targets=targets)
    request = {"age": 1, "shop": "b"}
    assert pre.inverse("y", 1, request) == pre.inverse("y", 1, pre(request)) == 600


def test_ids_are_turned_back():
    pre = fitted(
        {"ids": Vocabulary(["shop", "age"])},
        y=Vocabulary("pet"),
        many=Vocabulary("tags", separator="|"),
    )
    out = pre(ROWS)
    assert pre.inverse("y", out["y"]).tolist() == ROWS["pet"]
    assert pre.inverse("y", [[2.0, 0.0]]).tolist() == [["eel", "cat"]]
    assert pre.inverse("y", 1) == "dog"
    assert pre.inverse("many", out["many"]).tolist() == [["x", "y"], [], ["y"], ["z"]]
    assert pre.inverse("ids", [[2, 0], [0, 4]]).tolist() == [["b", None], [None, 4]]


def test_a_class_keeps_the_ids_that_it_shares():
    pre = fitted({"ids": Vocabulary("shop", shared=True)}, y=Vocabulary("pet", shared=True))
    assert pre(ROWS)["y"].tolist() == [4, 3, 4, 5]
    assert pre.sizes == {"ids": [6], "y": [6]}
    assert pre.inverse("y", [1, 5]).tolist() == ["a", "eel"]


def test_declared_classes_keep_their_ids_and_names(tmp_path):
    read_csv = pytest.importorskip("feedline.csv").read_csv
    (tmp_path / "a.csv").write_text("a,grade\n1,low\n2,high\n")
    rows = read_csv(tmp_path / "a.csv", types={"grade": ClassLabel(["low", "middle", "high"])})
    pre = Preprocessor.fit(rows, {"x": Standardize("a")}, targets={"y": Vocabulary("grade")})
    pre = Preprocessor.from_json(pre.to_json())
    assert rows.map_batches(pre).to_arrays()["y"].tolist() == [0, 2]
    assert pre.inverse("y", [0, 1, 2]).tolist() == pre.vocabulary("y") == ["low", "middle", "high"]


def test_an_input_in_another_case_is_not_taken_for_the_target():
    rows = {"t": [1, 2], "T": [3, 4]}
    pre = Preprocessor.fit(rows, {"x": Standardize("t")}, targets={"y": Standardize("T")})
    assert (list(pre(rows)), list(pre({"t": 1}))) == (["x", "y"], ["x"])


def test_a_target_needs_a_class():
    with pytest.raises(DataError, match="column 'kind': the target has no classes"):
        Preprocessor.fit(
            {"v": [1], "kind": [""]}, {"x": Standardize("v")}, targets={"y": Vocabulary("kind")}
        )


def test_a_missing_target_is_never_filled():
    pre = fitted({"x": Standardize("price")}, y=Standardize("price"), label=Vocabulary("pet"))
    out = pre({"price": None})
    assert (out["x"].tolist(), np.isnan(out["y"])) == ([0], True)
    for pet, message in [(None, "missing"), ("", "missing"), ("yak", "'yak' is not one of the")]:
        with pytest.raises(DataError, match=f"column 'pet': .*{message}"):
            pre({"price": [1, 1], "pet": ["cat", pet]})


def test_a_readers_default_does_not_fill_a_target(tmp_path):
    read_csv = pytest.importorskip("feedline.csv").read_csv
    (tmp_path / "a.csv").write_text("a,b\n1,2\n3,4\n")
    rows = read_csv(tmp_path / "a.csv", na_values=["-999"], defaults=0)
    pre = Preprocessor.fit(rows, {"x": Standardize("a")}, targets={"y": Standardize("b")})
    assert np.isnan(pre({"a": [1, 1], "b": [None, -999]})["y"]).all()


def test_a_label_that_would_stay_unscaled_is_refused():
    with pytest.raises(DataError, match=r"Put with_label\('y'\) after the preprocessor"):
        fitted(y=Standardize("price"))({"age": [1]}, [10.0])


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda pre: pre.inverse("label", [0.2, 0.8]), "0.2 is not an id from 0 to 2"),
        (lambda pre: pre.inverse("label", [-1]), "-1 is not an id"),
        (lambda pre: pre.inverse("label", [3]), "3 is not an id"),
        (lambda pre: pre.inverse("lable", [0]), "Did you mean 'label'"),
        (lambda pre: pre.inverse("y", [0]), "scaled by group; pass the rows that have 'shop'"),
        (lambda pre: pre.inverse("y", [0] * 8, ROWS), "4 rows of groups for values of shape"),
        (lambda pre: pre.inverse("two", np.zeros((2, 3))), "has 2 values"),
        (lambda pre: pre.inverse("x", [0, 1]), "one-hot, which cannot be turned back"),
        (lambda pre: pre.vocabulary("price"), "no column 'price'"),
        (lambda pre: pre({"shop": "a", "age": 1}), "no column 'price'"),
        (lambda pre: fitted(y=OneHot("pet")), "one that can be turned back"),
        (lambda pre: fitted(x=Standardize("price")), "cannot both be called 'x'"),
    ],
)
def test_faults_are_named(use, message):
    pre = fitted(
        {"x": OneHot("shop")},
        y=Standardize("price", group="shop"),
        two=Standardize(["age", "price"]),
        label=Vocabulary("pet"),
    )
    with pytest.raises((TypeError, ValueError), match=message):
        use(pre)
