"""The races are all described and checked, and a run saves only what it measured."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).resolve().parent.parent / "benchmarks"


def output_of(*arguments):
    return subprocess.check_output([sys.executable, *arguments], cwd=BENCHMARKS, text=True)


def test_each_race_has_a_description_and_a_check_and_each_figure_a_race():
    listing = "import json, race; print(json.dumps([sorted(race.RACES), sorted(race.CHECKS)]))"
    races, checked = json.loads(output_of("-c", listing))
    kinds = tomllib.loads((BENCHMARKS / "races.toml").read_text("utf-8"))
    assert races == checked == sorted(name for jobs in kinds.values() for name in jobs)
    assert set(json.loads((BENCHMARKS / "results.json").read_text("utf-8"))["races"]) <= set(races)


@pytest.mark.skipif(sys.platform != "linux", reason="the races read their memory from /proc")
def test_a_run_replaces_its_own_race_unless_it_lacks_the_peers(tmp_path):
    def race(*options):
        folders = ["--data", tmp_path, "--results", results]
        output_of("race.py", "concat", "--rounds", "1", "--skip-checks", *folders, *options)
        return json.loads(results.read_text())

    earlier = {"races": {"concat": {"ratio": 0}, "mix": {"ratio": 3}}, "scaling": {"rows": {}}}
    (results := tmp_path / "results.json").write_text(json.dumps(earlier))
    (tmp_path / "complete").touch()
    assert race("--only", "feedline") == earlier
    saved = race()
    entry = saved["races"].pop("concat")
    assert saved == {"races": {"mix": {"ratio": 3}}, "scaling": {"rows": {}}}
    ours, theirs = (entry["contenders"][name]["seconds"] for name in ("feedline", "numpy"))
    assert (entry["peer"], entry["ratio"]) == ("numpy", pytest.approx(theirs / ours, rel=1e-3))
    assert {"Python", "NumPy"} <= set(entry["versions"])
