import json
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from feedline.cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def error(self):
        """The one line that a failure leaves."""
        assert (self.code, self.out, self.err.count("\n")) == (1, "", 1), self
        assert self.err.startswith("error: ")
        return self.err


@pytest.fixture
def feedline(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in the test's folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["feedline", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Result(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def people(feedline):
    Path("people.csv").write_text(
        "name;age;height;joined;member\n"
        "Zoë;31;1,5;2024-01-02;true\n"
        "Bo;;1,75;2024-03-04T05:06:07;false\n"
        "Zoë;58;2;;true\n",
        "utf-8",
    )
    return "people.csv"
