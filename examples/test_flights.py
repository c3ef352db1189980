"""A unit test of flights.py that needs no data: a mock stands in for the files that it reads.

pytest examples/test_flights.py
"""

import runpy
from pathlib import Path

import numpy as np
import pytest

from feedline.core import read
from feedline.mocking import mock_data

pytest.importorskip("feedline.torch")
pytest.importorskip("pyarrow")
flights = runpy.run_path(str(Path(__file__).with_name("flights.py")))

HOURS = np.arange("2013-10-01", "2013-11-08", dtype="datetime64[h]").astype("datetime64[s]")


def made_up_files(count=20_000):
    """Flights are an hour late in rain, which only the join to the weather can tell."""
    random = np.random.default_rng(0)
    rain, hours = random.integers(0, 2, len(HOURS)), random.integers(0, len(HOURS), count)
    readings = {name: np.ones(len(HOURS)) for name in ("humid", "wind_speed", "visib", "pressure")}
    return {
        "days/all.parquet": {
            "id": np.arange(count),
            "time_hour": HOURS[hours],
            "arr_delay": 60.0 * rain[hours],
            **{name: random.integers(1, 2400, count) for name in ("sched_dep_time", "distance")},
            **{name: random.choice(["A", "B"], count) for name in ("carrier", "dest", "tailnum")},
            "origin": ["EWR"] * count,
        },
        "data/planes.csv": [{"tailnum": "A", "year": 2004, "seats": 55, "manufacturer": "EMBRAER"}],
        "data/weather.csv": {
            "origin": ["EWR"] * len(HOURS),
            "time_hour": HOURS,
            "precip": rain,
            **readings,
        },
    }


def test_it_learns_from_the_weather_and_serves_without_the_files(tmp_path, capsys):
    files = made_up_files()
    with mock_data(files=files):
        flights["main"](Path("data"), Path("days"), tmp_path)
    assert "gives the arrays that training saw" in capsys.readouterr().out

    written, given = read(tmp_path / "predictions.parquet").to_arrays(), files["days/all.parquet"]
    later = given["time_hour"] >= np.datetime64("2013-11-01")
    assert written["id"].tolist() == given["id"][later].tolist()
    assert np.abs(written["predicted"] - given["arr_delay"][later]).mean() < 5
