"""An expression, held against the rows of a chunk or against its statistics."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import product
from operator import and_
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import dataset, fs, types

from feedline.arrow._casts import cast_array, map_leaf_types
from feedline.arrow._chunked_file import POOL, Statistics, Verdict
from feedline.arrow._fields import plain

_MOST_CASES = 32
_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


class RowTest:
    """An expression that is known to fit the columns of a file."""

    def __init__(self, expression: Any, schema: Any):
        self._expression = expression
        if (kind := _evaluated(expression, schema.empty_table()).type) != pa.bool_():
            raise TypeError(f"the expression gives {kind}, and not truth values")
        if "FieldPath(" in (text := str(expression)):
            raise TypeError("the expression has the number of a column in place of its name")
        self.names = [name for name in schema.names if name in text and self._needs(name, schema)]
        """The columns that it reads."""
        self._schema = pa.schema(map(schema.field, self.names))

    def _needs(self, name: str, schema: Any) -> bool:
        with suppress(pa.ArrowInvalid):
            _evaluated(self._expression, schema.remove(schema.names.index(name)).empty_table())
            return False
        return True

    def mask(self, batch: Any) -> Any:
        """Return which rows of a record batch pass, as an Arrow array without nulls."""
        columns = [cast_array(plain(batch.column(f.name)), f.type) for f in self._schema]
        table = pa.table(columns, self.names) if columns else batch
        return _evaluated(self._expression, table).combine_chunks().fill_null(False)

    @staticmethod
    def passing(batch: Any, mask: Any) -> Any:
        try:
            return pc.filter(batch, mask, memory_pool=POOL)
        except pa.ArrowNotImplementedError:  # Arrow cannot take from views, as Polars writes text.
            fields = [field.with_type(comparable(field.type)) for field in batch.schema]
            columns = [cast_array(plain(batch.column(n)), f.type) for n, f in enumerate(fields)]
            return pa.record_batch(columns, pa.schema(fields)).filter(mask)

    def verdicts(
        self, lengths: Sequence[int], statistics: Mapping[str, Sequence[Statistics]]
    ) -> list[Verdict]:
        """Return the verdict on each chunk of a file, given the statistics of the columns."""
        chunks: list[int] = []
        cases: list[Any] = []
        for number, rows in enumerate(lengths):
            parts: list[list[Any]] = []
            for field in self._schema:
                own = _cases(field, statistics[field.name][number], rows)
                if math.prod(map(len, parts)) * len(own) <= _MOST_CASES:
                    parts.append(own)
            cases += map(all_of, product(*parts))
            chunks += [number] * (len(cases) - len(chunks))
        failing = ~self._expression | self._expression.is_null()
        may_pass, may_fail = (
            {n for n, can in zip(chunks, possible(each, self._schema, cases), strict=True) if can}
            for each in (self._expression, failing)
        )
        return [
            (Verdict.SOME if n in may_fail else Verdict.ALL) if n in may_pass else Verdict.NONE
            for n in range(len(lengths))
        ]


def _cases(field: Any, statistics: Statistics, rows: int) -> list[Any]:
    """Return expressions of which each value in a chunk meets at least one."""
    column, is_float = pc.field(field.name), types.is_floating(field.type)
    if statistics.nulls == rows:
        return [column.is_null()]
    if statistics.bounds is None:
        return [pc.scalar(True)]
    low, high = (bound.cast(field.type) for bound in statistics.bounds)
    # 0.0 equals -0.0, but `in` tells them apart.
    cases = [column == low if low == high and not is_float else (column >= low) & (column <= high)]
    if is_float:  # Bounds leave out NaN, which passes `!=`.
        cases.append(column == pa.scalar(math.nan, field.type))
    return cases if statistics.nulls == 0 else [*cases, column.is_null()]


def possible(expression: Any, schema: Any, guarantees: list[Any]) -> list[bool]:
    """Return whether the expression may be true where each guarantee is. No file is touched."""
    names, form = [f"/{number}" for number in range(len(guarantees))], dataset.IpcFileFormat()
    parts = dataset.FileSystemDataset.from_paths(
        names, schema, form, fs.LocalFileSystem(), guarantees
    )
    kept = {fragment.path for fragment in parts.get_fragments(expression)}
    return [name in kept for name in names]


def _evaluated(expression: Any, table: Any) -> Any:
    return dataset.dataset(table).to_table({"passes": expression}, use_threads=False)["passes"]


def equal_to(name: str, value: Any) -> Any:
    return pc.field(name) == value if value.is_valid else pc.field(name).is_null()


def all_of(expressions: Iterable[Any]) -> Any:
    return reduce(and_, expressions, pc.scalar(True))


def comparable(kind: Any) -> Any:
    return map_leaf_types(kind, lambda leaf: _WITHOUT_VIEWS.get(leaf, leaf))
