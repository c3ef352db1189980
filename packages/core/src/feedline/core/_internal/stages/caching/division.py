"""Whether a pipeline gives the same rows in sections, and in several processes, as in one pass."""

from collections.abc import Iterator

from feedline.core._internal.plan.node import Node, walk
from feedline.core._internal.plan.traits import Fact
from feedline.core._internal.sources.generator import GeneratorSource
from feedline.core._internal.stages.caching.sections import Sections
from feedline.core._internal.stages.regrouping import RegroupingStage
from feedline.core._internal.workers.reachable import may_draw_at_random
from feedline.core._internal.workers.stateful import may_keep_state


def can_divide(root: Node) -> bool:
    """Whether each element is the same whenever it is made, as far as its code shows."""
    if Fact.OWN_POSITIONS in root.traits.history and not root.traits.is_table:
        return False  # Its filters cannot resume.
    if Fact.GENERATED in root.traits.history and Fact.USER_RESULTS not in root.traits.history:
        return False  # Replaying the generator would be all of the work.
    return all(map(_is_repeatable, _running_nodes(root)))


def can_share(sections: Sections) -> bool:
    """Whether a process can pass over others' sections cheaply, and is sure to count as they do."""
    base = sections.base
    for node in _running_nodes(base):
        if isinstance(node, GeneratorSource):
            return False
        runs_to_count = isinstance(node, RegroupingStage) and has_user_code(node)
        if runs_to_count and not base.traits.is_table:
            return False
    return True


def has_user_code(root: Node) -> bool:
    return any(node.user_code() is not None for node in _running_nodes(root))


def _running_nodes(root: Node) -> Iterator[Node]:
    """Those before a stored cache do not run again."""
    return walk(root, lambda node: getattr(node, "is_stored", False))


def _is_repeatable(node: Node) -> bool:
    if isinstance(node, GeneratorSource):
        # Its resume point holds a hash of its rows, which shows when they have changed.
        return node.can_start_over()
    if node.parents or (code := node.user_code()) is None:
        return not (node.keeps_state or node.may_draw)
    has_positions = node.traits.is_table or node.traits.is_chunked
    return has_positions and not (may_keep_state(code) or may_draw_at_random(code))
