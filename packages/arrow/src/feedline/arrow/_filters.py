"""`filters=`: which files can have rows that pass, and the test of each file's rows."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types
from pyarrow.parquet import filters_to_expression

from feedline.arrow._chunked_file import digest_of
from feedline.arrow._partitions import partition_scalars
from feedline.arrow._row_test import RowTest, all_of, comparable, equal_to, possible
from feedline.core.files import Clauses, Condition, parse_filters, undecided_clauses
from feedline.schema import DataError
from feedline.schema.errors import unknown_column

_MISFITS = (
    pa.ArrowInvalid,
    pa.ArrowNotImplementedError,
    pa.ArrowTypeError,
    TypeError,
    OverflowError,
)


class Filter:
    """A list of conditions, a list of such lists, or an expression of `pyarrow.compute`."""

    def __init__(self, given: Any):
        is_expression = isinstance(given, pc.Expression)
        self._expression = given if is_expression else None
        self._clauses: Clauses = () if is_expression else parse_filters(given)

    def key(self) -> Any:
        """Return JSON that tells this filter from others."""
        if self._expression is None:
            return [[list(map(repr, each)) for each in clause] for clause in self._clauses]
        _, (serialized,) = self._expression.__reduce__()  # Its text leaves out parts of long lists.
        return digest_of(serialized)

    def needed_files(self, folders: list[list[str]]) -> list[bool]:
        """Return whether to open each file. Where no row can pass, one still gives the columns."""
        passing = self._passing_files(folders)
        return passing if any(passing) else [True, *passing[1:]]

    def _passing_files(self, folders: list[list[str]]) -> list[bool]:
        if self._expression is None:
            return list(map(bool, undecided_clauses(self._clauses, folders)))
        partitions = partition_scalars(folders)
        # No file is open yet, so any other word of the expression stands for a column of nulls.
        fields = dict.fromkeys(re.findall(r"[^\s(),]+", str(self._expression)), pa.null())
        fields |= {key: scalars[0].type for key, scalars in partitions.items()}
        known = [
            [equal_to(k, own[n]) for k, own in partitions.items()] for n in range(len(folders))
        ]
        with suppress(*_MISFITS):
            return possible(self._expression, pa.schema(fields), list(map(all_of, known)))
        return [True] * len(folders)

    def tests(self, files: Sequence[Any], stored: Collection[str]) -> list[RowTest]:
        """Return the test of each file's rows. The files store the columns named in `stored`."""
        left: Sequence[Clauses] = [()] * len(files)
        if self._expression is None:
            left = undecided_clauses(self._clauses, [file.folders for file in files], stored)
        tests: list[RowTest] = []
        known: dict[int, tuple[Any, RowTest]] = {}
        for file, clauses in zip(files, left, strict=True):
            schema = file.schema
            if id(clauses) not in known or known[id(clauses)][0] != schema:
                known[id(clauses)] = schema, self._test(clauses, schema, file.input.name)
            tests.append(known[id(clauses)][1])
        return tests

    def _test(self, clauses: Clauses, stored: Any, place: str) -> RowTest:
        schema = pa.schema((field.name, comparable(field.type)) for field in stored)
        for name in (each.column for clause in clauses for each in clause):
            if name not in schema.names:
                raise unknown_column(name, schema.names, f"{place}: filters")
        try:
            given = self._expression
            return RowTest(_expression_of(clauses, schema) if given is None else given, schema)
        except _MISFITS as error:
            problem = str(error).partition("\n")[0]
            raise DataError(f"{place}: filters do not fit the stored columns: {problem}") from None


def _expression_of(clauses: Clauses, schema: Any) -> Any:
    if not clauses or not all(clauses):
        return pc.scalar(bool(clauses))
    return filters_to_expression([[_typed(each, schema) for each in own] for own in clauses])


def _typed(condition: Condition, schema: Any) -> Condition:
    """Read text as a time where the column holds times, and give a list of nulls a type."""
    kind, value = schema.field(condition.column).type, condition.value

    def typed(one: Any) -> Any:
        if isinstance(one, Decimal) and types.is_decimal(kind):
            with suppress(pa.ArrowInvalid):  # pyarrow 21 compares unlike scales wrongly.
                return pa.scalar(one, kind)
        is_time = isinstance(one, str) and types.is_temporal(kind)
        return pa.scalar(one).cast(kind) if is_time else one

    if not isinstance(value, tuple):
        return condition._replace(value=typed(value))
    values = list(map(typed, value))
    has_type = any(each is not None for each in values)
    return condition._replace(value=pa.array(values, None if has_type else kind))
