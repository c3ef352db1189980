"""The base of the stages that choose and name columns."""

from collections.abc import Iterable, Sequence
from typing import Any

from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.form import DICT, Form, pick
from feedline.core._internal.plan.node import RowStage
from feedline.core._internal.plan.traits import Traits
from feedline.core.errors import PipelineError
from feedline.schema import Schema
from feedline.schema.errors import listing

Names = str | Sequence[str] | None


def column_names(*given: str | Iterable[str]) -> tuple[str, ...]:
    """Return the names that were given one by one or in lists."""
    names: list[Any] = []
    for item in given:
        names += item if isinstance(item, Iterable) and not isinstance(item, str) else [item]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"column names are strings, got {listing(names)}")
    return tuple(names)


def keep_labels(form: Form, removed: Iterable[str], stage: str) -> None:
    if lost := set(removed).intersection(form.labels):
        raise PipelineError(
            f"{stage} would remove the label {listing(lost)}; put it before with_label"
        )


class RearrangingStage(RowStage):
    """One rule, `rearrange`, serves for data, features and names alike."""

    named: Sequence[str] = ()
    """The columns that it names, which have to exist."""

    def rearrange(self, columns: dict[str, Any], form: Form) -> tuple[dict[str, Any], Form]:
        """Those of the parent's columns that no later stage needs may be absent."""
        raise NotImplementedError

    def check(self, columns: dict[str, Any], form: Form) -> None:
        """Raise if the stage does not fit these, which are all of its parent's columns."""
        pick(columns, self.named, self.name)

    def derive_traits(self) -> Traits:
        traits = self.parent.traits
        if traits.names is None:
            return traits
        columns: dict[str, Any] = dict.fromkeys(traits.names)
        self.check(columns, traits.form or DICT)
        columns, form = self.rearrange(columns, traits.form or DICT)
        return traits.after(names=tuple(columns), form=None if traits.form is None else form)

    def derive_schema(self) -> Schema:
        features, form = dict(self.parent.schema()), self.parent.traits.form or DICT
        if features and self.parent.traits.names is None:
            self.check(features, form)
        return Schema(self.rearrange(features, form)[0])

    def apply(self, chunk: Chunk) -> Chunk:
        if self.parent.traits.names is None:
            self.check(chunk.block, chunk.form)
        block, form = self.rearrange(chunk.block, chunk.form)
        return Chunk(block, chunk.rows, form, chunk.error)
