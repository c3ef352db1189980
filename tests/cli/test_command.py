"""head, bench and plugins, and how every command treats terminals, errors and signals."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import termios
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest

COMMAND = [sys.executable, "-m", "feedline.cli"]
HOSTILE = "\x1b]0;t\x07\x9b2J\r\u202e[red]:smile:[/]"

PLUGIN = """
import os, sys, time
class Slow:
    schema = {"n": int, "m": int}
    def __init__(self, path, stalls=False, waits=0):
        self.stalls, self.waits = stalls, waits
    def blocks(self, columns):
        time.sleep(self.waits)
        yield {name: [1, 2] for name in columns}
        if self.stalls:
            print("stalled", flush=True)
            time.sleep(60)
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    (info := tmp_path / "site" / "toy-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[feedline.sources]\nslow = toy_slow:Slow\nbad = toy_absent:read\nnpy = toy_slow:Slow\n"
    )
    (info.parent / "toy_slow.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setenv("PYTHONPATH", str(info.parent), prepend=os.pathsep)


def on_a_terminal(*arguments):
    reader, writer = pty.openpty()
    termios.tcsetwinsize(writer, (24, 60))
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "60", "PYTHONIOENCODING": "utf-8"}
    with subprocess.Popen([*COMMAND, *arguments], stdout=writer, stderr=writer, env=environment):
        os.close(writer)
        shown = b""
        with open(reader, "rb", buffering=0) as terminal, suppress(OSError):
            while piece := terminal.read(4096):
                shown += piece
    return shown.decode()


def test_head(feedline, people):
    assert feedline("head", people, "-n", 2, "-c", "name, age").out.split("\n") == [
        "name      age",
        "text  float64",
        "Zoë      31.0",
        "Bo",
        "",
    ]
    rows = list(map(json.loads, feedline("head", people, "--json").out.splitlines()))
    assert [row["age"] for row in rows] == [31, None, 58]
    assert rows[1]["joined"] == "2024-03-04T05:06:07"


def test_image_folders(feedline):
    image = pytest.importorskip("PIL.Image")
    for number, name in enumerate(["cat/1.PNG", "cat/2.jpg", "dog/1.png"]):
        Path("pets", name).parent.mkdir(parents=True, exist_ok=True)
        image.new("RGB", (2 + number, 2)).save(Path("pets", name))
    assert feedline("convert", "pets", "kept").code == 0
    for path in ("pets", "kept"):
        report = feedline("inspect", path, "--json").json
        assert report["columns"][1]["top"][0] == {"value": "cat", "count": 2}
        assert "<2 x 4 x 3>" in feedline("head", path).out


def test_bench(feedline, people):
    report = feedline("bench", people, "--json", "--epochs", 2, "--batch-size", 2).json
    assert [(epoch["rows"], epoch["batches"]) for epoch in report["epochs"]] == [(3, 2)] * 2
    stages = [stage["name"].split("(")[0] for stage in report["epochs"][0]["stages"]]
    assert stages == ["read_csv", "shuffle", "batch"]
    text = feedline("bench", people, "--no-shuffle").out
    assert "3 rows in 1 batches" in text and "bottleneck" in text and "shuffle" not in text


def test_plugins(feedline, site):
    listed = {(e["group"], e["package"], e["name"]): e for e in feedline("plugins", "--json").json}
    assert listed["sources", "toy", "npy"]["problem"] == "clashes with feedline-core"
    assert listed["sources", "toy", "bad"]["problem"] is None
    assert ("writers", "feedline-csv", "csv") in listed
    checked = feedline("plugins", "--check")
    assert checked.code == 1 and "bad: broken: ModuleNotFoundError" in checked.out
    assert "toy_absent" in feedline("head", "a.bad").error


def test_a_plugin_needs_no_columns_option(feedline, site):
    report = feedline("inspect", "a.slow", "-c", "m", "--json").json
    assert report["code"].endswith("ds = read('a.slow').select(['m'])") and report["rows"] == 2
    assert feedline("bench", "a.slow", "--json").json["epochs"][0]["rows"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "absent.csv: No such file"),
        (["a.xyz"], "Known formats: "),
        (["ragged.csv"], "ragged.csv, line 3"),
        (["latin.csv"], '-o "encoding=..."'),
        (["latin.csv", "--encoding", "klingon"], "klingon"),
        (["ragged.csv", "-o", "colour=red"], "has no option 'colour'"),
        (["ragged.csv", "-o", "types"], "NAME=VALUE"),
        (["ragged.csv", "-o", "types={'a': open('made', 'w')}"], "is no literal"),
    ],
)
@pytest.mark.parametrize("command", ["inspect", "head", "bench"])
def test_an_error_is_one_line(feedline, command, arguments, message):
    Path("ragged.csv").write_text("a,b\n1,2\n3\n")
    Path("latin.csv").write_bytes(b"a,b\ncaf\xe9,1\n")
    assert message in feedline(command, *arguments).error
    assert not Path("made").exists()


def test_options_reach_the_reader(feedline):
    Path("a.txt").write_bytes(b"junk\ncaf\xe9\t1,5\nbad\n")
    options = (
        "--format csv --no-header --skip-rows 1 --encoding cp1252 -o decimal=, -o on_error=skip"
    )
    result = feedline("head", "a.txt", "--json", "--delimiter", r"\t", *options.split())
    assert result.json == {"column_1": "café", "column_2": 1.5}
    assert result.err.startswith("warning: skipped 1 bad row")


def test_cells_and_names_are_only_text(feedline, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    np.savez(path := f"{HOSTILE[:7]}.npz", **{HOSTILE: [HOSTILE]})
    for arguments in (
        ["head", path],
        ["head", path, "--json"],
        ["inspect", path],
        ["inspect", path, "--json"],
        ["bench", path],
        ["convert", path, f"{path}.csv"],
        ["head", path, "-c", "absent"],
        ["head", f"absent{path}"],
    ):
        _, out, err = feedline(*arguments)
        assert (out + err).replace("\n", "").isprintable() and "x1b" in (out + err).replace(
            "u00", "x"
        )


def test_a_terminal_gets_progress_and_no_codes_from_cells(feedline, site):
    np.savez("a.npz", a=[HOSTILE[-19:]], b=["\x1b]0;t\x07"], c=["wide" * 20], d=[1])
    shown = on_a_terminal("head", "a.npz")
    assert r"\r\u202e[red]:smile:[/]" in shown and r"\x1b]0;t\x07" in shown
    assert "and 2 more" in shown
    shown = on_a_terminal("convert", "a.slow", "\x1b]0;t\x07.csv", "-o", "waits=0.6")
    assert re.search(r"writing '\\x1b.*2.* rows", shown) and "\x07" not in shown


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_output(site, tmp_path, number):
    command = [*COMMAND, "convert", "a.slow", "o.csv", "-o", "stalls=True"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A job in the background starts with Ctrl-C ignored.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=tmp_path, preexec_fn=heed, **pipes) as process:
        assert process.stdout.readline() == "stalled\n"
        process.send_signal(number)
        assert process.communicate(timeout=30) == ("", "")
    assert process.returncode == 128 + number and os.listdir(tmp_path) == ["site"]


def test_a_closed_pipe_is_no_error(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(100_000))
    command = [*COMMAND, "head", "a.npy", "--json", "-n", "100000"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        assert process.stdout.readline() == b'{"data": 0}\n'
        process.stdout.close()
        assert process.stderr.read() == b""


def test_head_reads_only_the_head_of_json_lines(feedline):
    pytest.importorskip("pyarrow")
    with open("big.jsonl", "w") as file:
        file.write('{"n": 1}\n' * 500_000 + '{"n": "text"}\nbroken\n')
    assert (
        feedline("head", "big.jsonl", "-n", "2", "--json").out.split("\n")[:2] == ['{"n": 1}'] * 2
    )
    assert feedline("inspect", "big.jsonl").code == 1
