"""Windows and splits together, in either order, so that no target leaks into another part."""

from collections.abc import Sequence
from dataclasses import replace

from feedline.core._internal.plan.node import Node, RowStage, Stage, walk
from feedline.core._internal.plan.rewrites import rebuilt
from feedline.core._internal.plan.rules import check_rules
from feedline.core._internal.stages.order.reorder import Reorder
from feedline.core._internal.stages.order.tables import as_table
from feedline.core._internal.stages.series.spec import WindowSpec
from feedline.core._internal.stages.series.window import Period, Windows
from feedline.core._internal.stages.splitting.by_value import StreamPart
from feedline.core._internal.stages.splitting.division import Division, Piece
from feedline.core._internal.stages.splitting.part import FileOrderPart, SplitPart
from feedline.core._internal.stages.splitting.split import layout_of, split
from feedline.core._internal.stages.user.results import is_left_alone
from feedline.core._internal.stages.verdicts import Filter
from feedline.core.errors import PipelineError


def window(node: Node, spec: WindowSpec) -> Node:
    """After a split in time, the windows are made over the part together with its past."""
    check_rules("window", node.traits)
    _require_whole_series(node, spec)
    later, part = _row_stages(node)
    if not isinstance(part, SplitPart | StreamPart) or part.division.how != "by":
        return Windows(as_table(node, "window", keeps_chunks=True), spec)
    if isinstance(part, StreamPart):
        later.pop()  # This is its filter.
        rows = as_table(part.parent, "window", keeps_chunks=True)
        layout = layout_of(rows, part.division, part.division.parts())
    else:
        rows, layout = part.parent, part.layout
    history = FileOrderPart(rows, layout, part.piece.history)
    table = as_table(rebuilt(later, history), "window", keeps_chunks=True)
    choosers = [n for n in walk(table, lambda n: n is history) if isinstance(n, Reorder)]
    return Windows(table, spec, [Period(layout, part.piece, choosers[::-1])])


def _require_whole_series(node: Node, spec: WindowSpec) -> None:
    for stage in walk(node):
        if isinstance(stage, SplitPart) and stage.division.how in ("random", "stratify"):
            raise PipelineError(
                f"{stage!r} takes rows out of each series at random, so window cannot follow it. "
                "Split with by= for later times, or with key= for other series."
            )
        if spec.time is None and (fix := _fix_for_holes(stage, spec)):
            raise PipelineError(
                f"without time=, a window cannot tell where {stage!r} has left rows out, and "
                f"would cross those gaps. Pass time=, or {fix}."
            )


def _fix_for_holes(stage: Node, spec: WindowSpec) -> str | None:
    """If the stage may take rows out of the middle of a series, return how to avoid that."""
    if isinstance(stage, SplitPart | StreamPart) and stage.division.how != "by":
        keeps_series = set(stage.division.columns) <= set(spec.group)
        return None if keeps_series else "name the columns of the split in group="
    return "fill the gaps" if stage.name == "drop_missing" else None


def split_rows_or_windows(node: Node, division: Division, pieces: Sequence[Piece]) -> list[Node]:
    """A split of windows has to go by time, or by the columns of their groups."""
    all_windows = [stage for stage in walk(node) if isinstance(stage, Windows)]
    if not all_windows:
        return split(node, division, pieces)
    later, base = _row_stages(node)
    if division.how in ("random", "stratify"):
        raise PipelineError(
            "neighbouring windows share rows, so a random split of them would leak. Split with "
            "by= for later times, or with key= or group= for other series."
        )
    node.traits.require(division.columns, "split")
    names = tuple(_name_before(later, name) for name in division.columns)
    if division.how != "by":
        if not all(set(names) <= set(windows.spec.group) for windows in all_windows):
            raise PipelineError(
                f"windows that differ in {list(division.columns)} may share rows, so this split "
                "would leak. Name those columns in the group= of window too."
            )
        return split(node, division, pieces)
    if not isinstance(base, Windows) or len(all_windows) > 1:
        raise PipelineError(
            f"split(by=) has to see the rows under the windows, which {base!r} hides. Put split "
            "before it."
        )
    base.parent.traits.require(names, "split")
    layout = layout_of(base.parent, replace(division, columns=names), pieces)
    return [
        rebuilt(later, Windows(base.parent, base.spec, [*base.periods, Period(layout, piece)]))
        for piece in pieces
    ]


def _row_stages(node: Node) -> tuple[list[Stage], Node]:
    """Return the last stages that go row by row, from the last back, and the node before them."""
    stages: list[Stage] = []
    while isinstance(node, RowStage | Filter) and not isinstance(node, StreamPart):
        stages.append(node)
        node = node.parent
    return stages, node


def _name_before(stages: Sequence[Stage], name: str) -> str:
    for stage in stages:
        if not is_left_alone(stage, name):
            raise PipelineError(
                f"{stage!r} makes the column {name!r} after window, so a split by it could leak. "
                "Make the column before window."
            )
        name = stage.lineage.old_name(name)
    return name
