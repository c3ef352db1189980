"""How a column's way of being read, such as its hash or its gaps, follows it through a stage."""

from collections.abc import Mapping

from feedline.schema import ClassLabel, Feature, Hashed, Schema, Tensor, Text


def hidden_by_arrays(schema: Schema) -> dict[str, Feature]:
    """The features that say more than a dtype and a shape."""
    return {name: f for name, f in schema.items() if f.gaps or type(f) not in (Tensor, Text)}


def carried(before: Mapping[str, Feature], schema: Schema, skipped: int) -> dict[str, Feature]:
    """Those of `before` that still fit a stage's `schema`, but for its first `skipped` sizes."""
    found = {
        name: _carried(before[name], feature, skipped)
        for name, feature in schema.items()
        if name in before
    }
    return {name: feature for name, feature in found.items() if feature is not None}


def _carried(before: Feature, now: Feature, skipped: int) -> Feature | None:
    if before.with_gaps(()) == now:
        return before
    if before.shape != now.shape[skipped:] or isinstance(before, ClassLabel | Hashed):
        return None
    if type(now) is Tensor and now.dtype == before.dtype:
        return before
    if type(now) is Tensor and now.dtype.kind == "f" and before.dtype.kind in "iuf":
        return Tensor(before.shape, now.dtype).with_gaps(before.gaps)
    return None
