"""A unit test of flights.py that needs no data: a mock makes up rows for the file that it reads.

pytest examples/test_flights.py
"""

import runpy
from pathlib import Path

import numpy as np
import pytest

from feedline.mocking import mock_data
from feedline.schema import Timestamp

pytest.importorskip("feedline.torch")
flights = runpy.run_path(str(Path(__file__).with_name("flights.py")))

SCHEMA = {
    **dict.fromkeys(["sched_dep_time", "sched_arr_time", "distance", "flight"], np.int64),
    **dict.fromkeys(["carrier", "origin", "dest"], str),
    "time_hour": Timestamp(),
    "arr_delay": np.int64,
}


def test_it_trains_and_serves_without_the_file(capsys):
    with mock_data(num_examples=2000, schemas={"*.csv.zip": SCHEMA}):
        auc = flights["main"]("nowhere/flights.csv.zip")
    # Made-up labels cannot be predicted, unless they have leaked into the features.
    assert 0.3 < auc < 0.7
    assert "gives the arrays that training saw" in capsys.readouterr().out
