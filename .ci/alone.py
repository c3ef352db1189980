"""Try each package in an environment with only its own dependencies: alone.py WHEELS [NAME ...]

The uses are in tests/plugins/alone.py. With no names, all packages are tried but ray, whose
tests need a cluster.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from install import BUILD_OUTPUT, PACKAGES, pip, wheel, with_siblings

ROOT = PACKAGES.parent
EXAMPLE = "sqlite"
TORCH = "torch==2.13.0"  # as in tox.ini


def try_alone(name: str, wheels: list[Path]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        venv.create(Path(folder, "env"), symlinks=True)
        python = Path(folder, "env", "bin", "python")
        if name == EXAMPLE:
            source = ROOT / "examples" / "sqlite-source"
            wheels = [*wheels, shutil.copytree(source, Path(folder, "source"), ignore=BUILD_OUTPUT)]
        pins = Path(folder, "pins.txt")
        pins.write_text(TORCH)
        pip("--python", python, "install", "--no-compile", "--constraint", pins, *wheels)
        uses = ROOT / "tests" / "plugins" / "alone.py"
        passed = not subprocess.run([python, "-I", uses, name], cwd=folder).returncode
    print(f"{name}: {'passed' if passed else 'FAILED'}", flush=True)
    return passed


if __name__ == "__main__":
    everything = sorted(file.parent.name for file in PACKAGES.glob("*/pyproject.toml"))
    names = sys.argv[2:] or [*(name for name in everything if name != "ray"), EXAMPLE]
    needs = {name: with_siblings("core" if name == EXAMPLE else name) for name in names}
    needed = sorted(set().union(*needs.values()))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        files = pool.map(lambda name: wheel(name, Path(sys.argv[1]).resolve()), needed)
        built = dict(zip(needed, files, strict=True))
        results = list(pool.map(lambda n: try_alone(n, [built[each] for each in needs[n]]), names))
    sys.exit(not all(results))
