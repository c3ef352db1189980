"""Stages that choose and name columns: select, drop, rename and with_label."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from feedline.core.engine.chunk import Chunk, Form, pick
from feedline.core.engine.node import Columns, Node, Traits, Transform
from feedline.core.errors import PipelineError
from feedline.core.sources.protocols import Stacking
from feedline.schema import Feature, Schema
from feedline.schema.errors import NameFinder, listing

Names = str | Sequence[str] | None


def column_names(*given: str | Iterable[str]) -> tuple[str, ...]:
    """Names given one by one or in lists."""
    names = tuple(n for item in given for n in ([item] if isinstance(item, str) else item))
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"column names are strings, got {listing(names)}")
    return names


class ColumnStage(Transform):
    """A stage whose one rule serves for data, features and names alike."""

    def rearrange(self, columns: dict[str, Any], form: Form) -> tuple[dict[str, Any], Form]:
        raise NotImplementedError

    def traits_after(self, traits: Traits) -> Traits:
        if traits.names is None:
            return traits
        columns, form = self.rearrange(dict.fromkeys(traits.names), traits.form or Form())
        return traits.after(names=tuple(columns), form=traits.form and form)

    def schema(self) -> Schema:
        return Schema(
            self.rearrange(dict(self.parent.schema()), self.parent.traits.form or Form())[0]
        )

    def features_as_read(self) -> dict[str, Feature]:
        if not (read := self.parent.features_as_read()):
            return {}  # without asking for the schema, which may run user code
        columns = dict.fromkeys(self.parent.schema()) | read
        moved = self.rearrange(columns, self.parent.traits.form or Form())[0]
        return {name: feature for name, feature in moved.items() if feature is not None}

    def apply(self, chunk: Chunk) -> Chunk:
        block, form = self.rearrange(chunk.block, chunk.form)
        return Chunk(block, chunk.rows, form, chunk.error)


class Select(ColumnStage):
    name = "select"

    def __init__(self, parent: Node, names: tuple[str, ...]):
        if not names or len(set(names)) < len(names):
            raise PipelineError(f"select needs one or more different names, got {listing(names)}")
        self._names = names
        super().__init__(parent)

    def rearrange(self, columns: dict[str, Any], form: Form) -> tuple[dict[str, Any], Form]:
        return pick(columns, self._names + form.labels, self.name), form

    def needs(self, columns: Columns) -> Columns:
        # The form is unknown only after user code, which has made all its columns anyway.
        return frozenset(self._names + (self.parent.traits.form or Form()).labels)

    def settings(self) -> list[Any]:
        return list(self._names)

    def stacked(self, stacking: Stacking) -> Node | None:
        parent = self.parent.stacked(stacking)
        return parent and Select(parent, tuple(stacking.placed(dict.fromkeys(self._names), None)))


class Drop(ColumnStage):
    name = "drop"

    def __init__(self, parent: Node, names: tuple[str, ...]):
        self._names = names
        super().__init__(parent)

    def rearrange(self, columns: dict[str, Any], form: Form) -> tuple[dict[str, Any], Form]:
        dropped = pick(columns, self._names, self.name)
        keep_labels(form, dropped, self.name)
        if len(dropped) == len(columns):
            raise PipelineError("drop would leave no column")
        return {name: column for name, column in columns.items() if name not in dropped}, form

    def apply(self, chunk: Chunk) -> Chunk:
        if self.traits.names is None:
            return super().apply(chunk)
        # The source may have left the dropped columns out already.
        return super().apply(chunk.with_block(chunk.block | dict.fromkeys(self._names)))

    def needs(self, columns: Columns) -> Columns:
        if self.traits.names is None:
            return None
        return frozenset(self.traits.names) if columns is None else columns | {self.traits.names[0]}

    def settings(self) -> list[Any]:
        return list(self._names)

    def stacked(self, stacking: Stacking) -> Node | None:
        parent = None if stacking.name in self._names else self.parent.stacked(stacking)
        return parent and Drop(parent, self._names)


class Rename(ColumnStage):
    name = "rename"

    def __init__(self, parent: Node, new_names: Mapping[str, str]):
        self._new_names = dict(new_names)
        column_names(self._new_names.values())
        super().__init__(parent)

    def rearrange(self, columns: dict[str, Any], form: Form) -> tuple[dict[str, Any], Form]:
        pick(columns, list(self._new_names), self.name)
        renamed: dict[str, Any] = {}
        for name, column in columns.items():
            if (new := self._new_names.get(name, name)) in renamed:
                raise PipelineError(f"rename would give two columns the name {new!r}")
            renamed[new] = column
        labels = tuple(self._new_names.get(name, name) for name in form.labels)
        return renamed, Form(form.kind, labels[0] if isinstance(form.label, str) else labels)

    def needs(self, columns: Columns) -> Columns:
        if columns is None:
            return None
        return columns - set(self._new_names.values()) | set(self._new_names)

    def settings(self) -> list[Any]:
        return [sorted(self._new_names.items())]

    def stacked(self, stacking: Stacking) -> Node | None:
        old_names = {new: old for old, new in self._new_names.items()}
        columns = tuple(old_names.get(name, name) for name in stacking.columns)
        if stacking.name in self._new_names:
            return None
        parent = self.parent.stacked(stacking._replace(columns=columns))
        return parent and Rename(
            parent, {k: v for k, v in self._new_names.items() if k not in columns}
        )


def spelled_as(node: Node, names: Iterable[str | None]) -> Node:
    """`node`, with any column that `names` has in another letter case renamed to match."""
    finder, given = NameFinder(node.traits.names or ()), [name for name in names if name]
    exact = set(given)
    renamed = {own: name for name in given if (own := finder.find(name)) and own not in exact}
    return Rename(node, renamed) if renamed else node


class WithLabel(ColumnStage):
    name = "with_label"

    def __init__(self, parent: Node, label: str | Iterable[str]):
        self._form = Form("labelled", label if isinstance(label, str) else column_names(label))
        if not self._form.labels:
            raise PipelineError("with_label needs at least one column")
        super().__init__(parent)

    def rearrange(self, columns: dict[str, Any], form: Form) -> tuple[dict[str, Any], Form]:
        pick(columns, self._form.labels, self.name)
        return columns, self._form

    def traits_after(self, traits: Traits) -> Traits:
        return super().traits_after(traits).after(form=self._form)

    def needs(self, columns: Columns) -> Columns:
        return None if columns is None else columns | set(self._form.labels)

    def settings(self) -> list[Any]:
        return [self._form.label]

    def stacked(self, stacking: Stacking) -> Node | None:
        parent = self.parent.stacked(stacking)
        return parent and WithLabel(parent, self._form.label)


def keep_labels(form: Form, removed: Iterable[str], stage: str) -> None:
    if lost := set(removed).intersection(form.labels):
        raise PipelineError(
            f"{stage} would remove the label {listing(lost)}; put it before with_label"
        )
