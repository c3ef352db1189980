"""The keys and types that a sample of JSON Lines showed, to which all rows are then held."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property, partial
from typing import Any, Self

import pyarrow as pa
from pyarrow import types

from feedline.arrow._casts import map_leaf_types
from feedline.arrow._json_fields import fits
from feedline.arrow._lines import KeyOptions, Split
from feedline.parse.json_values import Kind, Values
from feedline.schema import DataError
from feedline.schema.errors import excerpt
from feedline.schema.halving import first_bad_row

_MOST_UNWANTED_KEYS = 256


class InferredTypes:
    """The `fields` of the first `rows` rows, by key. If those are all rows, it is `complete`."""

    def __init__(self, keys: KeyOptions, fields: dict[str, Any], rows: int, complete: bool):
        self.keys, self.fields, self.rows, self.complete = keys, fields, rows, complete
        self.names = names_to_find(fields, keys)

    def to_bytes(self) -> bytes:
        notes = {"rows": str(self.rows), "complete": str(int(self.complete))}
        return bytes(pa.schema(self.fields.values(), notes).serialize())

    @classmethod
    def from_bytes(cls, keys: KeyOptions, saved: bytes) -> Self:
        schema = pa.ipc.read_schema(pa.py_buffer(saved))
        rows, complete = (int(schema.metadata[note]) for note in (b"rows", b"complete"))
        return cls(keys, {field.name: field for field in schema}, rows, bool(complete))

    def expect(self, names: Iterable[str]) -> None:
        """Add declared keys, which may first occur after the sample."""
        seen = {name.casefold() for name in self.fields}
        self.fields |= {name: absent(name) for name in names if name.casefold() not in seen}
        self.names = names_to_find(self.fields, self.keys)

    @cached_property
    def schema(self) -> Any:
        return pa.schema((name, map_leaf_types(field.type)) for name, field in self.fields.items())

    def confirm(self, split: Split) -> None:
        """Raise if rows after the sample have keys or types that would be lost."""
        for name in () if self.complete else filter(self.keys.is_wanted, split.present()):
            values, known = split.objects[name], self.fields.get(name)
            if known is None:
                row = int(values.of_kind(Kind.ABSENT).argmin())
                raise DataError(f"{split.place(row)}: {self._new_key(name)}")
            if not (self.keys.is_declared(name) or fits(values, known)):
                row = first_misfit(values, partial(fits, known=known))
                raise DataError(f"{split.place(row)}: {self._new_type(known, values[row:][:1])}")

    def _new_type(self, known: Any, value: Values) -> str:
        was_number = types.is_integer(known.type) or types.is_null(known.type)
        fix = "Json()" if value.are(Kind.ARRAY | Kind.OBJECT) else "str"
        return (
            f"{known.name!r} holds {shown(value)}, unlike in the first {self.rows:,} rows, from "
            f"which types are inferred. Declare it, as in types={{{known.name!r}: "
            f"{'float' if was_number and value.are(Kind.REAL) else fix}}}, or leave it out with "
            "columns=."
        )

    def _new_key(self, name: str) -> str:
        fix = f"Declare it too, as in types={{{name!r}: str}}, or leave it out with columns=."
        if self.keys.for_all is not None:
            fix = f"Name the keys, as in columns={[*self.fields, name]}."
        return f"the key {name!r} does not occur in the first {self.rows:,} rows. {fix}"


def names_to_find(names: Collection[str], keys: KeyOptions) -> tuple[str, ...]:
    """A key that is looked for is passed more quickly, so a few unwanted ones are too."""
    wanted = tuple(filter(keys.is_wanted, names))
    return tuple(names) if len(names) - len(wanted) <= _MOST_UNWANTED_KEYS else wanted


def absent(name: str) -> Any:
    return pa.field(name, pa.null())


def first_misfit(values: Values, are_good: Callable[[Values], bool]) -> int:
    return first_bad_row(len(values), lambda _, stop: are_good(values[:stop]))


def shown(value: Values) -> str:
    return excerpt(value.json().data.tobytes().decode())[1:].removesuffix("'")
