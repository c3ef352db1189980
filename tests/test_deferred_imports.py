"""Large groups of modules that most pipelines never use are not loaded for them."""

import subprocess
import sys

INTERNAL = "feedline.core._internal"
RARE = [
    *(f"{INTERNAL}.stages.{name}" for name in ("caching.building", "packing", "series.window")),
    *("feedline.core.files._http", "numpy.ma", "pandas", "rich.console", "tqdm"),
]


def test_the_first_rows_of_a_csv_file_load_nothing_rare(tmp_path):
    (tmp_path / "a.csv").write_text("n,day,text\n1.5,2024-01-02T03:04:05,x\n")
    program = """
import sys
from feedline.cli._app import app
for command in (["head"], ["inspect"], ["bench"], ["convert", "b.csv"]):
    app([command[0], "a.csv", *command[1:]], standalone_mode=False)
print(*sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    loaded = output.splitlines()[-1].split()
    assert "feedline.csv._write" in loaded and not set(RARE).intersection(loaded)
