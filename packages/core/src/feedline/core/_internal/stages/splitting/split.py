"""Adding the stages of a split to a pipeline."""

from collections.abc import Sequence

from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.node import Node, RowStage, Stage, walk
from feedline.core._internal.plan.rewrites import rebuilt, split_off_user_code
from feedline.core._internal.plan.rules import check_rules
from feedline.core._internal.stages.order.tables import as_table
from feedline.core._internal.stages.repeatable import require_repeatable
from feedline.core._internal.stages.splitting.by_share import ShareLayout
from feedline.core._internal.stages.splitting.by_value import Sorter, StreamPart, ValueLayout
from feedline.core._internal.stages.splitting.division import Division, Piece
from feedline.core._internal.stages.splitting.leaks import require_no_oversampling
from feedline.core._internal.stages.splitting.part import Layout
from feedline.core._internal.stages.splitting.values import leaves_alone
from feedline.core._internal.stages.user.user_stage import UserStage
from feedline.core._internal.stages.verdicts import Filter
from feedline.core.errors import PipelineError
from feedline.schema import Block


def split(node: Node, division: Division, pieces: Sequence[Piece]) -> list[Node]:
    """Return a node for each of the pieces."""
    later, base = split_off_user_code(node)
    # A split by value needs no random access, so only the rules against leaks apply to it.
    check_rules(
        "split", base.traits.after(is_table=True) if division.goes_by_value else base.traits
    )
    if division.columns:
        node.traits.require(division.columns, "split")
        check_rules(f"split({division.how}=)", node.traits)
    require_no_leak(node, division)
    if division.goes_by_value and not base.traits.is_indexable:
        return _parts_of_stream(node, division, pieces)
    table = as_table(base, "split", keeps_chunks=division.goes_by_value)
    layout = layout_of(rebuilt(later, table), division, pieces)
    return [rebuilt(later, layout.part(table, piece)) for piece in pieces]


def layout_of(table: Node, division: Division, pieces: Sequence[Piece]) -> Layout:
    return (ValueLayout if division.goes_by_value else ShareLayout)(table, division, pieces)


def require_no_leak(node: Node, division: Division) -> None:
    require_no_oversampling(node)
    if division.goes_by_value:
        _require_fixed_values(node, division.columns)


def _require_fixed_values(node: Node, names: Sequence[str]) -> None:
    """Each process sorts the rows for itself, and so does each part of a stream."""
    suspects = [stage for stage in walk(node) if stage.may_draw and not leaves_alone(stage, names)]
    if not suspects:
        return

    def values_in(chunk: Chunk) -> Block:
        return {name: column for name, column in chunk.block.items() if name in names}

    try:
        require_repeatable(Stage(node), frozenset(names), values_in)
    except PipelineError as error:
        raise PipelineError(
            f"{suspects[-1]!r} gives other values of {list(names)} each time, so a row could land "
            "in several parts. Put split before it, or cache() after it."
        ) from error


def _parts_of_stream(node: Node, division: Division, pieces: Sequence[Piece]) -> list[Node]:
    def can_pass(stage: Stage) -> bool:
        return isinstance(stage, RowStage) and leaves_alone(stage, division.columns)

    later, base = split_off_user_code(node, can_pass)
    for stage in walk(base):
        is_random = isinstance(stage, UserStage) and stage.seed is not None
        if is_random and not leaves_alone(stage, division.columns):
            raise PipelineError(
                f"{stage!r} may give a row other values in each epoch, and so move it to another "
                "part. Put split before it."
            )
    sorter = Sorter(division, base)
    return [rebuilt(later, Filter(StreamPart(base, sorter, piece))) for piece in pieces]
