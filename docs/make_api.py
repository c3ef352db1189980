"""Write docs/api.md from the docstrings of each package's public names: python docs/make_api.py

It reads the source and imports nothing, so it needs no build, PyTorch, transformers or Ray.
"""

import ast
import copy
import re
from functools import cache
from inspect import cleandoc
from itertools import pairwise
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

DOCS = Path(__file__).resolve().parent
PACKAGES = ("csv", "core", "schema", "samplers", "preprocess", "image", "encoders", "catalog")
ADAPTERS = ("arrow", "records", "torch", "torch.transformers", "ray")
MODULES = [f"feedline.{name}" for name in (*PACKAGES, "mocking", *ADAPTERS, "core.extend")]
SECTION = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Example):\n((?:(?: .*)?\n)*)", re.M)


class Definition(NamedTuple):
    module: str
    node: ast.FunctionDef | ast.ClassDef


@cache
def parsed(module):
    source = DOCS.parent / "packages" / module.split(".")[1] / "src" / module.replace(".", "/")
    candidates = source / "__init__.py", source.with_suffix(".py"), source.with_suffix(".pyi")
    return next(ast.parse(path.read_bytes()) for path in candidates if path.exists())


def assigned_name(statement):
    match statement:
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
    return None


def constant(module, name):
    """Return the expression that the module assigns to `name`, if there is one."""
    return next((each.value for each in parsed(module).body if assigned_name(each) == name), None)


@cache
def definition(module, name):
    """Return the class or function that `name` stands for in `module`, through any imports."""
    for node in reversed(parsed(module).body):  # An implementation follows its overloads.
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            return Definition(module, node)
    for node in ast.walk(parsed(module)):
        imports = isinstance(node, ast.ImportFrom) and node.module.startswith("feedline.")
        if imports and node.module != module:
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return definition(node.module, alias.name)
    return None


def exports(module):
    names = ast.literal_eval(constant(module, "__all__"))
    return {name: definition(module, name) for name in names}


@cache
def homes():
    """Return the first module that exports each public definition."""
    return {found: module for module in reversed(MODULES) for found in exports(module).values()}


def bases(found):
    names = (ast.unparse(base).partition("[")[0] for base in found.node.bases)
    return [base for name in names if (base := definition(found.module, name))]


def statements(found, with_public_bases=False):
    """Yield a class's statements with their modules, after those of its private bases."""
    for base in bases(found):
        if with_public_bases or base not in homes():
            yield from statements(base, with_public_bases)
    for statement in found.node.body:
        yield found.module, statement


def methods(found, with_public_bases=False):
    return {
        node.name: Definition(module, node)
        for module, node in statements(found, with_public_bases)
        if isinstance(node, ast.FunctionDef)
        and not any(ast.unparse(each).endswith(".setter") for each in node.decorator_list)
    }


def shown_default(module, value):
    """A private constant means nothing to a reader, so its value stands in its place."""
    if isinstance(value, ast.Name) and value.id.startswith("_"):
        value = constant(module, value.id) or value
    match value:
        case ast.Call(ast.Name("_NotGiven"), [number]):
            return number
        case ast.Call(ast.Name("field"), [], [ast.keyword("default_factory", factory)]):
            return ast.Call(factory, [], [])
    return value


def parameters(function):
    arguments = copy.deepcopy(function.node.args)
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    for names in (arguments.posonlyargs, arguments.args):
        names[:] = [each for each in names if each.arg not in ("self", "cls")]
    for values in (arguments.defaults, arguments.kw_defaults):
        values[:] = [shown_default(function.module, value) for value in values]
    return ast.unparse(arguments)


def constructor_parameters(found):
    if constructor := methods(found, with_public_bases=True).get("__init__"):
        return parameters(constructor)
    fields = []
    for module, node in statements(found):
        if isinstance(node, ast.AnnAssign) and "ClassVar" not in ast.unparse(node.annotation):
            default = f"={ast.unparse(shown_default(module, node.value))}" if node.value else ""
            is_marker = ast.unparse(node.annotation) == "KW_ONLY"
            fields.append("*" if is_marker else node.target.id + default)
    return ", ".join(fields)


def signature(found):
    """Return None for a property, and for a class that users do not call with arguments."""
    node = found.node
    if isinstance(node, ast.FunctionDef):
        is_property = any("property" in ast.unparse(each) for each in node.decorator_list)
        return None if is_property else f"{node.name}({parameters(found)})"
    if "\nArgs:\n" in (ast.get_docstring(node) or ""):
        return f"{node.name}({constructor_parameters(found)})"
    return None


def section(match):
    title, body = match[1], dedent(match[2]).strip("\n")
    if title == "Example":
        # Ruff would reformat a block that is marked `pycon`.
        return f"```python-console\n{body}\n```\n\n"
    if title in ("Returns", "Yields"):
        return f"**{title}:** {' '.join(body.split())}\n\n"
    items = [item.split(": ", 1) for item in re.sub(r"\n +", " ", body).splitlines()]
    if title == "Raises":
        return "".join(f"**Raises** `{name}`: {text}\n\n" for name, text in items)
    return "".join(f"- `{name}`: {text}\n" for name, text in items) + "\n"


def markdown(docstring):
    return SECTION.sub(section, docstring + "\n").rstrip() + "\n"


def attributes(found):
    """Yield the names that a string follows, with that string."""
    for (_, statement), (_, following) in pairwise(statements(found)):
        match assigned_name(statement), following:
            case str(name), ast.Expr(ast.Constant(str(text))):
                yield name, cleandoc(text)


def entry(name, found, level="###"):
    yield f"{level} {name}\n"
    if call := signature(found):
        yield f"`{call}`\n"
    if docstring := ast.get_docstring(found.node):
        yield markdown(docstring)
    if isinstance(found.node, ast.FunctionDef):
        return
    if public := [f"`{base.node.name}`" for base in bases(found) if base in homes()]:
        yield f"A subclass of {' and '.join(public)}.\n"
    for member, text in attributes(found):
        if not member.startswith("_"):
            yield f"#### {name}.{member}\n\n{text}\n"
    for member, method in methods(found).items():
        if not member.startswith("_") and ast.get_docstring(method.node):
            yield from entry(f"{name}.{member}", method, "####")


def chapter(module):
    yield f"## {module}\n"
    yield f"{ast.get_docstring(parsed(module))}\n"
    names = exports(module)
    if others := [f"`{name}`" for name, found in names.items() if found is None]:
        yield f"Modules, constants and type aliases: {', '.join(others)}.\n"
    own = {name: found for name, found in names.items() if found and homes()[found] == module}
    if earlier := [f"`{name}`" for name, found in names.items() if found and name not in own]:
        yield f"Described above: {', '.join(earlier)}.\n"
    for name, found in own.items():
        yield from entry(name, found)


def page():
    contents = ", ".join(f"[{module}](#{module.replace('.', '')})" for module in MODULES)
    lines = ["# API reference\n", "Written from the docstrings by `python docs/make_api.py`.\n"]
    return "\n".join([*lines, contents + "\n", *(line for m in MODULES for line in chapter(m))])


if __name__ == "__main__":
    (DOCS / "api.md").write_text(page(), "utf-8")
