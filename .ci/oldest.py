"""Install the oldest release of each library that the packages say they run with: oldest.py"""

import re
import tomllib

from install import ADAPTERS, PACKAGES, pip


def pinned(requirements: list[str]) -> list[str]:
    """`name>=version` as `name==version`. Packages that disagree on a bound make pip fail."""
    libraries = {each for each in requirements if not each.startswith("feedline-")}
    if unbounded := [each for each in libraries if not re.fullmatch(r"\S+>=[\d.]+(;.*)?", each)]:
        raise SystemExit(f"write these as name>=version: {unbounded}")
    return sorted(each.replace(">=", "==", 1) for each in libraries)


def settings() -> list[dict]:
    files = PACKAGES.glob("*/pyproject.toml")
    return [tomllib.loads(file.read_text()) for file in files if file.parent.name not in ADAPTERS]


def to_build() -> list[str]:
    return pinned([each for package in settings() for each in package["build-system"]["requires"]])


def to_run() -> list[str]:
    requirements = []
    for project in (package["project"] for package in settings()):
        for group in [project["dependencies"], *project.get("optional-dependencies", {}).values()]:
            requirements += group
    return pinned(requirements)


if __name__ == "__main__":
    pip("install", *to_run())
