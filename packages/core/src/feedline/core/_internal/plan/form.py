"""How the columns of a row are handed to users."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

from feedline.schema.errors import unknown_column

T = TypeVar("T")


class Form(NamedTuple):
    """The shape of an element: a dict, a tuple, a single value, or features with a label.

    Args:
        kind: A "pair" is a tuple that `map` passes whole, where it passes only the first column
            of a "tuple".
        label: The name or names of the label, if the kind is "labelled".
    """

    kind: Literal["dict", "tuple", "pair", "value", "labelled"] = "dict"
    label: str | tuple[str, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.label,) if isinstance(self.label, str) else self.label

    def arrange(self, columns: dict[str, Any]) -> Any:
        """Return an element in this form.

        Args:
            columns: Its values, by their names.
        """
        if self.kind == "dict":
            return columns
        if self.kind == "labelled":
            labels = pick(columns, self.labels, "with_label")
            features = {name: column for name, column in columns.items() if name not in labels}
            return features, labels[self.label] if isinstance(self.label, str) else labels
        values = tuple(columns.values())
        return values[0] if self.kind == "value" and len(values) == 1 else values


DICT = Form()


def pick(columns: Mapping[str, T], names: Iterable[str], stage: str) -> dict[str, T]:
    """Return the named columns, or raise an error that blames `stage` for an unknown name."""
    picked = {}
    for name in names:
        if name not in columns:
            raise unknown_column(name, columns, stage)
        picked[name] = columns[name]
    return picked
