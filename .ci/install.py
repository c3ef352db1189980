"""Install packages of this checkout, with the siblings they need: install.py WHEELS [NAME ...]

Wheels are kept in the folder WHEELS under a hash of their sources, so each is compiled once for
all tox environments and is never stale. With no names, everything but the adapters is installed.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PACKAGES = Path(__file__).resolve().parent.parent / "packages"
ADAPTERS = ("ray", "torch")
BUILD_SETTINGS = (
    "CFLAGS",
    "CXXFLAGS",
    "LDFLAGS",
    "CC",
    "CXX",
    "FEEDLINE_BOUNDS_CHECKS",
    "FEEDLINE_JPEG",
)
BUILD_OUTPUT = shutil.ignore_patterns("build", "*.egg-info", "__pycache__", "*.so", "*.c", "*.cpp")


def with_siblings(name: str) -> set[str]:
    project = tomllib.loads((PACKAGES / name / "pyproject.toml").read_text())["project"]
    siblings = re.findall(r"feedline-(\w+)", " ".join(project["dependencies"]))
    return {name}.union(*map(with_siblings, siblings))


def wheel(name: str, wheels: Path) -> Path:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(shutil.copytree(PACKAGES / name, Path(scratch, name), ignore=BUILD_OUTPUT))
        if (source / "setup.py").exists():
            shutil.copy(PACKAGES / "native_build.py", source)
        digest = hashlib.sha256(repr([sys.version, *map(os.getenv, BUILD_SETTINGS)]).encode())
        for file in sorted(filter(Path.is_file, source.rglob("*"))):
            digest.update(bytes(file.relative_to(source)) + file.read_bytes())
        folder = wheels / f"{name}-{digest.hexdigest()[:16]}"
        if not any(folder.glob("*.whl")):
            pip("wheel", "--no-deps", "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


def pip(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


if __name__ == "__main__":
    everything = [file.parent.name for file in PACKAGES.glob("*/pyproject.toml")]
    wanted = sys.argv[2:] or [name for name in everything if name not in ADAPTERS]
    names = sorted(set().union(*map(with_siblings, everything if wanted == ["all"] else wanted)))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        files = list(pool.map(lambda name: wheel(name, Path(sys.argv[1])), names))
    pip("install", "--force-reinstall", "--no-deps", *files)
    pip("install", *files)
