"""Every public callable names its arguments, and the examples in its docstring run."""

import doctest
import inspect
import re
from enum import Enum

import pytest

MODULES = [
    "feedline.arrow",
    "feedline.catalog",
    "feedline.cli",
    "feedline.core",
    "feedline.core.extend",
    "feedline.core.files",
    "feedline.csv",
    "feedline.encoders",
    "feedline.image",
    "feedline.mocking",
    "feedline.parse",
    "feedline.preprocess",
    "feedline.ray",
    "feedline.records",
    "feedline.samplers",
    "feedline.schema",
    "feedline.torch",
    "feedline.torch.transformers",
]
# Users get these from feedline, and never call the class.
NOT_CONSTRUCTED = {"Dataset", "DatasetIterator"}
ARGS = re.compile(r"^Args:\n((?: .*\n?)*)", re.MULTILINE)


def is_feedlines(value):
    return (getattr(value, "__module__", None) or "").startswith("feedline.")


def is_anothers_hook(kind, member):
    """Another library documents the methods of its own classes, which feedline only overrides."""
    others = [base for base in kind.__mro__ if not is_feedlines(base)]
    return not getattr(kind, member).__doc__ and any(member in vars(base) for base in others)


def public_callables(module):
    """Yield by name what a module exports, and the public methods and properties of its classes."""
    for name in module.__all__:
        value = getattr(module, name)
        if not (inspect.isclass(value) or inspect.isroutine(value)) or not is_feedlines(value):
            continue
        yield name, value
        if inspect.isclass(value):
            owners = filter(is_feedlines, value.__mro__)
            for member in sorted({key for owner in owners for key in vars(owner) if key[0] != "_"}):
                method = getattr(value, member)
                if is_anothers_hook(value, member):
                    continue
                if inspect.isroutine(method) or isinstance(method, property):
                    yield f"{name}.{member}", method


def parameters_of(value):
    """Return None where there is no signature of feedline's own to compare with."""
    if inspect.isclass(value):
        is_builtin = not any(map(inspect.isfunction, (value.__init__, value.__new__)))
        is_protocol = getattr(value, "_is_protocol", False)
        if is_builtin or is_protocol or issubclass(value, Enum):
            return None
    elif not callable(value):  # a property
        return None
    return [name for name in inspect.signature(value).parameters if name not in ("self", "cls")]


def documented_arguments(value):
    """A method without a docstring has that of the method which it overrides."""
    section = "".join(ARGS.findall(inspect.getdoc(value) or ""))
    return re.findall(r"^    \**(\w+):", section, re.MULTILINE)


@pytest.mark.parametrize("module", MODULES)
def test_args_name_exactly_the_parameters(module):
    callables = dict(public_callables(pytest.importorskip(module)))
    differences = {}
    for name, value in callables.items():
        if name not in NOT_CONSTRUCTED and (parameters := parameters_of(value)) is not None:
            differences[name] = set(parameters) ^ set(documented_arguments(value))
    assert differences
    assert {name: names for name, names in differences.items() if names} == {}


@pytest.mark.parametrize("module", MODULES)
def test_examples_run(module, tmp_path, monkeypatch):
    callables = public_callables(pytest.importorskip(module))
    names = {value.__doc__: name for name, value in callables if ">>>" in (value.__doc__ or "")}
    runner, report = doctest.DocTestRunner(verbose=False), []
    for docstring, name in names.items():
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        test = doctest.DocTestParser().get_doctest(docstring, {"__name__": "__main__"}, name, "", 0)
        runner.run(test, out=report.append)
    assert not runner.failures, "".join(report)
