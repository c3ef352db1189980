"""A fitted preprocessor as JSON.

Version 2 added lookups, targets, shared vocabularies and more kinds of step. What needs none of
them is still saved as version 1, since the fingerprints in saved states are digests of this text.
"""

import operator
from typing import Any

from feedline.preprocess._categories import Categories
from feedline.preprocess._fitted import Fitted
from feedline.preprocess._outputs import Output
from feedline.preprocess._side_table import SideTable
from feedline.preprocess._steps import Part, Step
from feedline.schema import DataError, Schema
from feedline.schema.errors import excerpt

VERSIONS = (1, 2)
_FAULTS = (KeyError, TypeError, ValueError, OverflowError, RecursionError, AttributeError)


def digest_of(text: str) -> str:
    from hashlib import blake2b

    return blake2b(text.encode(), digest_size=16, usedforsecurity=False).hexdigest()


def to_json(fitted: Fitted) -> str:
    return _text_of(fitted, [table.saved() for table in fitted.lookups])


def _text_of(fitted: Fitted, lookups: list[Any]) -> str:
    import json

    # Lists, since tools that rewrite JSON may reorder an object's keys.
    outputs = [[output.name, _saved_parts(output)] for output in fitted.outputs]
    saved: dict[str, Any] = {"version": 1, "inputs": fitted.inputs.arguments(), "outputs": outputs}
    if lookups or fitted.targets or any(step.version > 1 for _, step in fitted.parts()):
        vocabularies = [step.categories for _, step in fitted.parts() if step.categories]
        shared = {own.shared: [own.shared, own.text, own.values] for own in vocabularies}
        saved |= {
            "version": 2,
            "target_columns": fitted.target_columns.arguments(),
            "targets": [[t.name, _saved_parts(t), list(t.shape)] for t in fitted.targets],
            "shared": [vocabulary for name, vocabulary in shared.items() if name],
            "lookups": lookups,
        }
    return json.dumps(saved, allow_nan=False)


def _saved_parts(output: Output) -> list[dict[str, Any]]:
    return [
        ({"column": columns[0]} if len(columns) == 1 else {"columns": columns}) | step.saved()
        for columns, step in output.parts
    ]


def from_json(text: str | bytes) -> Fitted:
    import json

    try:
        saved = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        if (version := saved["version"]) in VERSIONS:
            fitted = _loaded(saved)
            _text_of(fitted, [])  # It raises for values that could not be saved again.
            return fitted
    except _FAULTS as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise DataError(f"this is not a preprocessor's JSON: {cause}") from error
    raise DataError(f"the preprocessor has format version {excerpt(version)}; upgrade feedline")


def _loaded(saved: dict[str, Any]) -> Fitted:
    if saved["version"] == 1:
        saved |= {"target_columns": {"columns": []}, "targets": [], "shared": [], "lookups": []}
    shared = {
        name: Categories.of_values(text, values, name) for name, text, values in saved["shared"]
    }

    def part(step: dict[str, Any]) -> Part:
        arguments = dict(step)
        columns = arguments.pop("columns", None) or [arguments.pop("column")]
        return Part(tuple(columns), Step.from_saved(arguments, shared))

    return Fitted(
        Schema.from_arguments(saved["inputs"]),
        [SideTable.loaded(table) for table in saved["lookups"]],
        [Output(name, list(map(part, steps))) for name, steps in saved["outputs"]],
        Schema.from_arguments(saved["target_columns"]),
        [
            Output(name, list(map(part, steps)), tuple(map(operator.index, shape)))
            for name, steps, shape in saved["targets"]
        ],
    )
