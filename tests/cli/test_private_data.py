"""What feedline convert leaves on disk, and who may read it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

KILLED_WHILE_WRITING = """
import os, signal
from feedline.cli import main
from feedline.core._internal.writing.rows import Counted

def counted(self, blocks, counted=Counted._counted):
    yield from counted(self, blocks)
    os.kill(os.getpid(), signal.SIGKILL)

Counted._counted = counted
main()
"""


@pytest.fixture
def numbers(feedline):
    Path("n.csv").write_text("a,b\n1,2\n")
    before = os.umask(0o022)
    yield "n.csv"
    os.umask(before)


def mode_of(path):
    return os.stat(path).st_mode & 0o777


@pytest.mark.parametrize("out", ["o.csv", "o.csv.gz", "o.rec", "o.parquet", "o.jsonl"])
def test_a_kill_leaves_nothing(numbers, out):
    if out.endswith(("parquet", "jsonl")):
        pytest.importorskip("pyarrow")
    try:
        os.close(os.open(".", os.O_TMPFILE | os.O_RDWR))
    except (AttributeError, OSError):
        pytest.skip("this file system has no unnamed files")
    command = [sys.executable, "-c", KILLED_WHILE_WRITING, "convert", numbers, out]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert os.listdir() == [numbers]


def test_without_unnamed_files_the_output_is_still_whole(feedline, numbers, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    assert feedline("convert", numbers, "o.csv.gz").code == 0
    assert feedline("convert", "o.csv.gz", "o.csv").code == 0
    assert Path("o.csv").read_text() == Path(numbers).read_text()
    assert sorted(os.listdir()) == [numbers, "o.csv", "o.csv.gz"]


@pytest.mark.parametrize("out", ["o.csv", "o.csv.gz", "o.npz", "kept"])
def test_the_output_is_no_more_readable_than_the_input(feedline, numbers, out):
    for mode in (0o644, 0o640, 0o600):  # The later ones replace a more readable output.
        os.chmod(numbers, mode)
        assert feedline("convert", numbers, out).code == 0
        assert mode_of(out) & 0o666 == mode


@pytest.mark.parametrize("source", ["data", "data/*.csv"])
def test_the_most_private_of_several_inputs_counts(feedline, numbers, source):
    os.mkdir("data")
    for name, mode in (("a", 0o644), ("b", 0o600)):
        Path("data", f"{name}.csv").write_text("a,b\n1,2\n")
        os.chmod(f"data/{name}.csv", mode)
    assert feedline("convert", source, "o.csv").code == 0
    assert mode_of("o.csv") == 0o600
