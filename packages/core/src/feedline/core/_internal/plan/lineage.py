"""What a stage does with columns: which it reads, writes and renames.

This one description tells a source which columns to read, lets `stack` move down to the source,
and carries a column's feature up through the stages that leave it alone.
"""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

Columns: TypeAlias = frozenset[str] | None
"""Some columns by name, or `None` for all."""

VERDICT = "\0keep"
"""The column in which a predicate leaves its verdicts. No user's column has this name."""


class Lineage:
    """`reads` are the columns whose values a stage looks at, and `writes` those that it makes or
    replaces. `None` stands for any column. `renames` has the new name of each old one."""

    def __init__(
        self,
        reads: Iterable[str] | None = (),
        writes: Iterable[str] | None = (),
        renames: Mapping[str, str] | None = None,
    ):
        self.reads = None if reads is None else frozenset(reads)
        self.writes = None if writes is None else frozenset(writes)
        self._old_names = {new: old for old, new in (renames or {}).items()}
        self._new_names = dict(renames or {})

    def may_write(self, name: str) -> bool:
        return self.writes is None or name in self.writes

    def touches(self, names: Iterable[str]) -> bool:
        if self.reads is None or self.writes is None:
            return True
        return not (self.reads | self.writes).isdisjoint(names)

    def old_name(self, name: str) -> str:
        return self._old_names.get(name, name)

    def new_name(self, name: str) -> str:
        return self._new_names.get(name, name)

    def needs(self, wanted: Columns) -> Columns:
        """Return the parent's columns that it takes to give the `wanted` ones."""
        if wanted is None or self.reads is None:
            return None
        return self.reads | {self.old_name(name) for name in wanted if not self.may_write(name)}


UNTOUCHED = Lineage()
OPAQUE = Lineage(None, None)
