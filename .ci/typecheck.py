"""Run mypy over the source of all packages, as the one namespace that they form."""

import os
import subprocess
import sys
from pathlib import Path

sources = sorted(map(str, Path(__file__).resolve().parent.parent.glob("packages/*/src")))
environment = os.environ | {"MYPYPATH": os.pathsep.join(sources)}
command = [sys.executable, "-m", "mypy", *(f"{source}/feedline" for source in sources)]
sys.exit(subprocess.run([*command, *sys.argv[1:]], env=environment).returncode)
