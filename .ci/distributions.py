"""Build each package's sdist and, from that, its wheel; then install them: distributions.py DIR

The builds use the oldest tools that the packages declare. All other environments use the newest.
"""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from install import ADAPTERS, BUILD_OUTPUT, PACKAGES, pip
from oldest import to_build


def build(source: Path, folder: Path) -> None:
    command = [sys.executable, "-m", "build", "--quiet", "--outdir", folder / "dist", source]
    command += ["--dependency-constraints-txt", folder / "oldest.txt"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    packages = shutil.copytree(PACKAGES, folder / "root" / "packages", ignore=BUILD_OUTPUT)
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md"):
        shutil.copy(PACKAGES.parent / name, folder / "root")
    (folder / "oldest.txt").write_text("\n".join(to_build()))
    sources = [file.parent for file in packages.glob("*/pyproject.toml")]
    sources.sort(key=lambda path: -len(list(path.rglob("*.pyx"))))  # The longest builds go first.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda source: build(source, folder), [*sources, folder / "root"]))
    adapters = tuple(f"feedline_{name}-" for name in ADAPTERS)
    pip("install", *(w for w in folder.glob("dist/*.whl") if not w.name.startswith(adapters)))
