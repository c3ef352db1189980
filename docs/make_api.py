"""Write docs/api.md from the docstrings of each package's public names: python docs/make_api.py"""

import ast
from pathlib import Path

DOCS = Path(__file__).resolve().parent
PACKAGES = ("csv", "core", "schema", "samplers", "preprocess", "encoders", "catalog", "mocking")
ADAPTERS = ("arrow", "torch", "ray")


def parsed(module):
    source = DOCS.parent / "packages" / module.split(".")[1] / "src" / module.replace(".", "/")
    candidates = source / "__init__.py", source.with_suffix(".py"), source.with_suffix(".pyi")
    return next((ast.parse(path.read_bytes()) for path in candidates if path.exists()), None)


def definition(module, name):
    """The class or function that `name` stands for in `module`, through any imports."""
    tree = parsed(module)
    for node in reversed(tree.body):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            # A base that only holds some of a class's methods has no entry of its own.
            for base in map(ast.unparse, getattr(node, "bases", ())):
                node.body += definition(module, base).body if base.endswith("Methods") else []
            return node
    for node in ast.walk(tree):
        imports = isinstance(node, ast.ImportFrom) and node.module.startswith("feedline.")
        if imports and node.module != module and name in (alias.name for alias in node.names):
            return definition(node.module, name)
    return None


def parameters(function):
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    function.args.args = [a for a in function.args.args if a.arg not in ("self", "cls")]
    function.args.posonlyargs = [a for a in function.args.posonlyargs if a.arg != "self"]
    return f"({ast.unparse(function.args)})"


def entry(node, level, prefix=""):
    members = {m.name: m for m in node.body if isinstance(m, ast.FunctionDef)}
    if isinstance(node, ast.ClassDef):
        call = parameters(members["__init__"]) if "__init__" in members else ""
    else:
        is_property = any("property" in ast.unparse(each) for each in node.decorator_list)
        call, members = "" if is_property else parameters(node), {}
    yield f"{'#' * level} {prefix}{node.name}\n"
    if call:
        yield f"`{node.name}{call}`\n"
    text, _, arguments = (ast.get_docstring(node) or "").partition("\nArgs:\n")
    if text:
        yield text.rstrip() + "\n"
    if arguments:
        lines = arguments.replace("\n        ", " ").splitlines()
        yield "".join("- `{}`: {}\n".format(*line.strip().split(": ", 1)) for line in lines)
    for name, member in members.items():
        if not name.startswith("_") and ast.get_docstring(member):
            yield from entry(member, level + 1, f"{node.name}.")


def page():
    lines = ["# API reference\n", "Written from the docstrings by `python docs/make_api.py`.\n"]
    for module in (f"feedline.{name}" for name in PACKAGES + ADAPTERS):
        tree = parsed(module)
        lines += [f"## {module}\n", f"{ast.get_docstring(tree)}\n"]
        (names,) = (
            ast.literal_eval(node.value)
            for node in tree.body
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
        )
        found = {name: definition(module, name) for name in names}
        if others := [f"`{name}`" for name, node in found.items() if node is None]:
            lines.append(f"Modules, constants and type aliases: {', '.join(others)}.\n")
        lines += (line for node in found.values() if node for line in entry(node, 3))
    return "\n".join(lines)


if __name__ == "__main__":
    (DOCS / "api.md").write_text(page(), "utf-8")
