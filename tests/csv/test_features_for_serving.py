"""A request is read as the training file was, whatever stages stood between."""

import numpy as np
import pytest

from feedline.csv import read_csv
from feedline.schema import Hashed

preprocess = pytest.importorskip("feedline.preprocess")

SITE = Hashed(1000)


@pytest.fixture
def visits(tmp_path):
    (path := tmp_path / "visits.csv").write_text("site,x\n" + "a.org,1.5\nb.org,2.5\n" * 20)
    return read_csv(path, types={"site": SITE})


def served_site(ds, name="site"):
    fitted = preprocess.Preprocessor.fit(ds, {"ids": preprocess.Vocabulary([name])})
    return fitted.input_schema[name]


@pytest.mark.parametrize(
    "stages",
    [
        lambda ds: ds.map(lambda batch: batch | {"x": batch["x"] * 2}),
        lambda ds: ds.map(np.log, "x"),
        lambda ds: ds.map(np.log, "x").map(lambda batch: batch).stack("m", ["x"]).prefetch(),
        lambda ds: ds.map(np.log, "x").unbatch().select("site"),
    ],
)
def test_a_hashed_column_stays_hashed_through_functions_on_batches(visits, stages):
    assert served_site(stages(visits.batch(8))) == SITE


def test_a_hashed_column_that_a_function_changes_is_plain_numbers(visits):
    for ds in visits, visits.batch(8):
        assert served_site(ds.map(lambda row: row | {"site": row["site"] + 1})) != SITE
        assert served_site(ds.map(lambda site: site + 1, "site")) != SITE


def test_a_hashed_column_follows_its_name(visits):
    assert served_site(visits.batch(8).map(np.log, "x").rename(site="host"), "host") == SITE


@pytest.mark.parametrize("types", [None, {"ok": float}])
@pytest.mark.parametrize(
    ("kind", "body"),
    [("text/csv", "1,TRUE\n"), ("application/json", '[{"id": 1, "ok": "TRUE"}]')],
)
def test_truth_values_read_as_floats_are_served_by_the_plain_schema(write, types, kind, body):
    encoders = pytest.importorskip("feedline.encoders")
    ds = read_csv(write("id,ok\n1,TRUE\n2,NA\n3,FALSE\n"), types=types)
    assert encoders.decode(body, kind, ds.schema)["ok"].tolist() == [1.0]
