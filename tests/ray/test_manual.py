"""The manual's Ray programs, which the tests of the docs leave out for want of a cluster."""

import re
from pathlib import Path

import pytest

ray = pytest.importorskip("ray")
PAGE = Path(__file__).resolve().parents[2] / "docs" / "distributed.md"


def test_the_ray_blocks_run(cluster, tmp_path, monkeypatch):
    pytest.importorskip("feedline.csv")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ray, "init", lambda address: None)  # The fixture has connected already.
    Path("photos.csv").write_text("path\na.png\nbb.png\n")
    Path("rows.csv").write_text("n\n1\n2\n3\n")
    text = PAGE.read_text("utf-8")
    mapping, converting = re.findall(r"^```py\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    names = {"load_photo": lambda path: len(path), "enrich": lambda rows: {"n": rows["n"] * 2}}
    exec(mapping, names)
    assert sorted(next(iter(names["ds"]))["path"]) == [5, 6]
    exec(converting, names)
    assert sorted(next(iter(names["ds"]))["n"]) == [2, 4, 6]
