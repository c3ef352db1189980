"""A package uses only the public names of its siblings, which are released on their own."""

import ast
import re
from collections import defaultdict
from pathlib import Path

PACKAGES = Path(__file__).parents[1] / "packages"
NUMPYS = {"_mask"}


def test_no_package_uses_private_names_of_another():
    owners, uses = defaultdict(set), []
    for path in PACKAGES.glob("*/src/**/*.py"):
        package = path.relative_to(PACKAGES).parts[0]
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.FunctionDef(name) | ast.Name(name, ast.Store()):
                    owners[name].add(package)
                case ast.Attribute(_, name, ast.Store()):
                    owners[name].add(package)
                # A string may be meant for getattr or import_module.
                case ast.Attribute(_, name) | ast.Constant(str(name)):
                    uses.append((package, name, path))
                case ast.Import(names):
                    uses += [(package, each.name, path) for each in names]
                case ast.ImportFrom(module, names):
                    uses += [(package, f"{module}.{each.name}", path) for each in names]

    def is_foreign(package, name):
        if private := re.fullmatch(r"feedline\.(\w+)[\w.]*\._[\w.]+", name):
            return private[1] != package
        is_private = re.match(r"_[a-z]", name) and name not in NUMPYS
        return is_private and owners[name] and package not in owners[name]

    assert not [f"{path}: {name}" for package, name, path in uses if is_foreign(package, name)]
