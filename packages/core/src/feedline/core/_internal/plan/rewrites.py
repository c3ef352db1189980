"""Ways to move a stage down a pipeline, where it does the same for less."""

from collections.abc import Callable, Sequence

from feedline.core._internal.plan.node import Node, RowStage, Stage
from feedline.core._internal.plan.source import Stacking


def rebuilt(stages: Sequence[Stage], base: Node) -> Node:
    """Return `stages`, which are listed from the last to the first, after a new `base`."""
    for stage in reversed(stages):
        base = stage.with_parents(base)
    return base


def changes_rows_in_place(stage: Stage) -> bool:
    return isinstance(stage, RowStage)


def split_off_user_code(
    node: Node, can_pass: Callable[[Stage], bool] = changes_rows_in_place
) -> tuple[list[Stage], Node]:
    """Return the last stages that an order can pass, back to the first that runs user code.

    They are listed from the last to the first, and returned with the node before them.
    """
    stages: list[Stage] = []
    while isinstance(node, Stage) and can_pass(node):
        stages.append(node)
        node = node.parent
    while stages and stages[-1].user_code() is None:
        node = stages.pop()
    return stages, node


def ahead_of_user_code(
    node: Node,
    add_stage: Callable[[Node], Node],
    can_pass: Callable[[Stage], bool] = changes_rows_in_place,
) -> Node:
    """Add a stage that reorders rows, ahead of the user code that ends the pipeline.

    That code then sees the rows in their final order, and runs for no row that is left out.
    """
    stages, base = split_off_user_code(node, can_pass)
    return rebuilt(stages, add_stage(base))


def stacked_at_source(node: Node, stacking: Stacking) -> Node | None:
    """Return `node` with a source that writes the matrix itself, if nothing is in the way.

    The matrix travels under `stacking.name`, which is the name of one of its columns. So the
    stages on the way pass it on as they would that column, and need not know of it.
    """
    stages: list[Stage] = []
    while isinstance(node, Stage):
        if not node.passes_rows_on or node.lineage.touches(stacking.columns):
            return None
        old_name = node.lineage.old_name
        columns = tuple(map(old_name, stacking.columns))
        stacking = stacking._replace(name=old_name(stacking.name), columns=columns)
        stages.append(node)
        node = node.parent
    if (base := node.stacked(stacking)) is None:
        return None
    for stage in reversed(stages):
        base = stage.with_same_output(base)
    return base
