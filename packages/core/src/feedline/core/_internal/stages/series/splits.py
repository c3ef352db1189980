"""Windows and splits together, in either order, so that no target leaks into another part."""

from collections.abc import Sequence
from dataclasses import replace

from feedline.core._internal.plan.node import Node, RowStage, Stage, walk
from feedline.core._internal.plan.rewrites import rebuilt
from feedline.core._internal.plan.rules import check_rules
from feedline.core._internal.stages.order.reorder import Reorder
from feedline.core._internal.stages.order.tables import as_table
from feedline.core._internal.stages.series.roles import Part, Targets
from feedline.core._internal.stages.series.spec import WindowSpec
from feedline.core._internal.stages.series.window import Windows
from feedline.core._internal.stages.splitting.by_value import StreamPart
from feedline.core._internal.stages.splitting.division import Division, Piece
from feedline.core._internal.stages.splitting.part import FileOrderPart, SplitPart
from feedline.core._internal.stages.splitting.split import layout_of, require_no_leak, split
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
    # Without times, only the later rows can show where a series is out of order.
    usable = rows
    if spec.time is not None:
        usable = FileOrderPart(rows, layout, part.division.with_past(part.piece))
    table = as_table(rebuilt(later, usable), "window", keeps_chunks=True)
    between = (stage for stage in walk(table, lambda n: n is rows) if stage is not rows)
    choosers = [stage for stage in between if isinstance(stage, Reorder)]
    return Windows(table, spec, [Part(layout, part.piece, choosers[::-1])])


def _require_whole_series(node: Node, spec: WindowSpec) -> None:
    for stage in walk(node):
        if isinstance(stage, SplitPart) and stage.division.how in ("random", "stratify"):
            raise PipelineError(
                f"{stage!r} takes rows out of each series at random, so window cannot follow it. "
                "Split with by= for later times, or with key= for other series."
            )
        if spec.time is None and stage.name == "drop_missing":
            raise PipelineError(
                f"without time=, a window cannot tell where {stage!r} has left rows out, and "
                "would cross those gaps. Pass time=, or fill the gaps."
            )
        if _cuts_into_series(stage, spec) and (spec.time is None or isinstance(spec.every, str)):
            raise PipelineError(
                f"without time= and a fixed step, a window cannot tell where {stage!r} has left "
                "rows out, and would cross those gaps. Name the columns of the split in group=."
            )


def _cuts_into_series(stage: Node, spec: WindowSpec) -> bool:
    if not isinstance(stage, SplitPart | StreamPart) or stage.division.how == "by":
        return False
    return not set(stage.division.columns) <= set(spec.group)


def split_windows(node: Node, division: Division, pieces: Sequence[Piece]) -> list[Node]:
    """A split of windows divides the rows under them, so it agrees with a split of those rows."""
    if division.how in ("random", "stratify"):
        raise PipelineError(
            "neighbouring windows share rows, so a random split of them would leak. Split with "
            "by= for later times, or with key= or group= for other series."
        )
    node.traits.require(division.columns, "split")
    if division.how != "by":
        for name in division.columns:
            _require_group(node, name)
    later, base = _row_stages(node)
    if not isinstance(base, Windows) or any(isinstance(n, Windows) for n in walk(base.parent)):
        if division.how != "by":
            return split(node, division, pieces)
        raise PipelineError(
            f"split(by=) has to see the rows under the windows, which {base!r} hides. Put split "
            "before it."
        )
    names = division.columns
    for stage in later:
        names = tuple(_name_before(stage, name) for name in names)
    base.parent.traits.require(names, "split")
    division = replace(division, columns=names)
    require_no_leak(base.parent, division)
    rows = Targets(base.parent, base.parts) if base.parts else base.parent
    layout = layout_of(rows, division, pieces)
    return [
        rebuilt(later, Windows(base.parent, base.spec, [*base.parts, Part(layout, piece)]))
        for piece in pieces
    ]


def _require_group(root: Node, name: str) -> None:
    """Raise unless the column comes, unchanged, from the `group` of each window stage."""
    has_windows: set[Node] = set()
    for node in walk(root):
        if isinstance(node, Windows) or not has_windows.isdisjoint(node.parents):
            has_windows.add(node)
    pending = [(root, name)]
    while pending:
        node, own = pending.pop()
        is_absent = node.traits.names is not None and own not in node.traits.names
        if is_absent or (isinstance(node, Windows) and own not in node.spec.group):
            raise PipelineError(
                f"windows that differ in {name!r} may share rows, so this split would leak. Name "
                "that column in the group= of window too."
            )
        pending += [(each, _name_before(node, own)) for each in node.parents if each in has_windows]


def _row_stages(node: Node) -> tuple[list[Stage], Node]:
    """Return the last stages that go row by row, from the last back, and the node before them."""
    stages: list[Stage] = []
    while isinstance(node, RowStage | Filter) and not isinstance(node, StreamPart):
        stages.append(node)
        node = node.parent
    return stages, node


def _name_before(stage: Node, name: str) -> str:
    if not is_left_alone(stage, name):
        raise PipelineError(
            f"{stage!r} makes the column {name!r} after window, so a split by it could leak. "
            "Make the column before window."
        )
    return stage.lineage.old_name(name)
