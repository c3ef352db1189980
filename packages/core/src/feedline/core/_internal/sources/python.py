"""What the sources of Python rows share."""

import sys
from typing import Any

import numpy as np

from feedline.core._internal.engine.learning import first_elements
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core._internal.sources.nodes import schema_inputs
from feedline.core._internal.sources.rows import RowFormat
from feedline.schema import Schema


class PythonSource(Node):
    name = "python"

    def __init__(self, source: Any, row_format: RowFormat):
        self.source, self.row_format = source, row_format
        self.is_plain = type(source) in (list, tuple, range, np.ndarray)
        """Whether it is data, and no code of the user's runs to give a row."""
        super().__init__()

    def derive_traits(self) -> Traits:
        traits = Traits(names=self.row_format.names, form=None, is_typed=False, has_loose_rows=True)
        return traits if self.is_plain else traits.after(Fact.USER_RESULTS)

    def derive_schema(self) -> Schema:
        return self.row_format.schema(lambda: first_elements(self))

    @property
    def declared_types(self) -> Schema | None:
        declared = self.row_format.declared
        return declared if declared and len(declared) == len(self.traits.names or ()) else None

    def cache_inputs(self) -> object:
        data = self.source if self.is_plain else None
        return [{"rows": data}, self.row_format.names, schema_inputs(self.row_format.declared)]

    def user_code(self) -> object:
        return None if self.is_plain else self.source

    def __repr__(self) -> str:
        return name_of(self.source)


def by_position(source: Any) -> Any:
    """Return what gives row `i` for `[i]`. A pandas Series would look for the label `i`."""
    series = getattr(sys.modules.get("pandas"), "Series", ())
    return source.iloc if isinstance(source, series) else source


def name_of(source: object) -> str:
    return f"GeneratorDataset({getattr(source, '__name__', type(source).__name__)})"
