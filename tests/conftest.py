import importlib.util
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def package_file():
    """Finds real data that a package from PyPI ships, without importing the package."""

    def find(package, relative):
        if (spec := importlib.util.find_spec(package)) is None:
            pytest.skip(f"{package} is not installed")
        return Path(spec.origin).parent / relative

    return find
