"""Refusing a choice of rows that comes out differently each time, where it must not."""

from collections.abc import Callable

from feedline.core._internal.engine.driver import own_pass
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.digest import digest_of_rows
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node, has_stateful_code, walk
from feedline.core._internal.plan.source import sampled_rows
from feedline.core._internal.workers.randomness import GlobalRandomState
from feedline.core.errors import PipelineError

_TRIALS, _ROWS, _BATCHES = 3, 64, 4


def require_repeatable(
    judge: Node, columns: Columns, choice: Callable[[Chunk], object], ranks: int = 0
) -> None:
    """Raise if `choice` of some of the judge's elements differs from one try to the next.

    It is tried only if the judge, or user code before it, may draw at random, and none of that
    code would remember the trial.
    """
    suspects = [node for node in walk(judge) if node.may_draw]
    if not suspects or has_stateful_code(judge):
        return
    before = GlobalRandomState()
    most = _BATCHES if judge.traits.batch_levels else _ROWS
    length = judge.length() if judge.traits.is_table else None
    choices = set()
    for _ in range(_TRIALS):
        with own_pass(is_peek=True, skips_unused=True, ranks=ranks) as context:
            reader = context.open(judge, columns)
            count = reader.available(0, length if isinstance(length, int) else most)
            chunk = reader.plan(sampled_rows(count, most)).result() if count else Chunk.empty()
        if not len(chunk) or chunk.error:
            return  # The pass itself reports the error, in its turn.
        choices.add(digest_of_rows(choice(chunk)))
    # A predicate that seldom drops a row may have agreed with itself by luck.
    if len(choices) > 1 or (suspects == [judge] and before.has_been_drawn_from()):
        raise PipelineError(
            f"{repr(judge) or repr(judge.parents[0])} keeps other rows each time, so ranks would "
            "disagree, and shuffle or split would freeze one choice. Put it after those, or draw "
            "with random_map; or use sample."
        )
