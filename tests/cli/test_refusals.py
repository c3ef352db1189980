from pathlib import Path

import pytest

from feedline.core import read


@pytest.fixture
def folder(feedline):
    Path("dd").mkdir()
    Path("dd/a.csv").write_text("x,y\n1,cat\n2,dog\n")


@pytest.mark.parametrize("source", ["dd", "dd/*.csv", "**/*.csv"])
def test_a_new_output_may_not_become_part_of_the_input(feedline, folder, source):
    assert "input" in feedline("convert", source, "dd/all.csv").error
    assert not Path("dd/all.csv").exists()
    assert feedline("convert", source, "all.tsv").code == 0


def test_fake_takes_the_options_that_errors_suggest(feedline):
    Path("old.csv").write_bytes("name,n\nZoë,1\n".encode("cp1252"))
    assert '-o "encoding=' in feedline("fake", "old.csv", "out.csv").error
    assert feedline("fake", "old.csv", "out.npz", "-o", "encoding=cp1252").code == 0


def test_bad_options_and_labels_are_named(feedline, folder):
    assert "columns is a list" in feedline("inspect", "dd", "-o", "columns=5").error
    pytest.importorskip("feedline.encoders")
    assert "column 'y' is Text()" in feedline("convert", "dd", "a.rec", "--label", "y").error
    labels = "types={'y': ClassLabel(['cat', 'dog'])}"
    assert feedline("convert", "dd", "a.rec", "--label", "y", "-o", labels).code == 0
    assert list(read("a.rec", columns=["label"])) == [{"label": 0}, {"label": 1}]
    with pytest.raises(TypeError, match="has no option 'colums'"):
        read("a.rec", colums=["label"])
