"""Making a few rows of a cache again, to see whether the code still gives what it gave.

No reading of code finds all that it depends on. This check needs none.
"""

from typing import Any

import numpy as np

from feedline.core._internal.engine.driver import own_pass
from feedline.core._internal.plan.chunk import Chunk, collated
from feedline.core._internal.plan.digest import digest_of_rows
from feedline.core._internal.plan.lineage import VERDICT, Columns
from feedline.core._internal.plan.node import Node, walk
from feedline.core._internal.plan.reader import ResumePoint
from feedline.core._internal.plan.source import sampled_rows
from feedline.core._internal.workers.randomness import GlobalRandomState
from feedline.core.errors import UserCodeError
from feedline.schema import DataError

_ROWS, _BATCHES = 16, 4
_COUNT = ""
"""Among the digests of the columns, this key has that of the number of elements."""

Start = tuple[int, ResumePoint]
"""A position from which a stream can be resumed."""
Digests = dict[str, str]


def sample_plan(node: Node, length: int, starts: list[Start]) -> list[Any]:
    """Return JSON that says which elements to make: lists of positions, with their resume point."""
    count = _BATCHES if node.traits.batch_levels else _ROWS
    if node.traits.is_table:
        # The position past the end gives an element only if the table has grown.
        return [[[*sampled_rows(length, count).tolist(), length], None]]
    # A source that is a stream would have to be replayed to reach a later element.
    has_tables = all(each.traits.is_table for each in walk(node) if not each.parents)
    chosen = [starts[i] for i in sampled_rows(len(starts), count // 2)] if starts else []
    later = [[[position, position + 1], resume] for position, resume in chosen if position >= count]
    return [[list(range(count)), None], *(later if has_tables else ())]


def make_sample(node: Node, plan: list[Any], reach: int | None = None) -> Digests | None:
    """Return a digest of each column of the sample, or `None` if it cannot be made.

    The global random generators start alike each time, so code that uses them can be compared too.
    Predicates are tried on the first `reach` rows, or by default on all.
    """
    try:
        with GlobalRandomState.seeded(0).in_use():
            chunks = [
                _read(node, np.array(positions, np.int64), resume) for positions, resume in plan
            ]
            judges = enumerate(_judges(node))
            verdicts = {f"{VERDICT}{n}": _verdicts(judge, reach) for n, judge in judges}
        blocks = [collated(chunk.block) for chunk in chunks]
    except (UserCodeError, DataError, ValueError):
        return None
    names = dict.fromkeys(name for block in blocks for name in block)
    digests = {name: _digest([block.get(name) for block in blocks]) for name in names}
    return digests | verdicts | {_COUNT: digest_of_rows([list(names), *map(len, chunks)])}


def _judges(node: Node) -> list[Node]:
    """Return the predicates over tables, since no row of the cache shows what they leave out."""
    nodes = (each for each in walk(node) if each.user_code() is not None)
    return [n for n in nodes if VERDICT in (n.lineage.writes or ()) and n.traits.is_table]


def _verdicts(judge: Node, reach: int | None) -> str:
    positions = sampled_rows(reach or int(judge.length() or 0), _ROWS)
    return digest_of_rows(_read(judge, positions, None, frozenset([VERDICT])).block.get(VERDICT))


def _read(node: Node, positions: Any, resume: ResumePoint, columns: Columns = None) -> Chunk:
    if not len(positions):
        return Chunk.empty()
    with own_pass(is_peek=True, skips_unused=columns is not None) as context:
        reader = context.open(node, columns, resume)
        positions = positions[
            positions < reader.available(int(positions[0]), int(positions[-1]) + 1)
        ]
        return reader.plan(positions).result().whole() if len(positions) else Chunk.empty()


def _digest(columns: list[Any]) -> str:
    types = [f"{getattr(column, 'dtype', '')} {getattr(column, 'shape', '')}" for column in columns]
    return digest_of_rows([types, columns])


def still_gives(node: Node, plan: list[Any], stored: Digests, reach: int | None = None) -> bool:
    """Whether the sample comes out as it did, in the columns that come out alike twice now."""
    if (first := make_sample(node, plan, reach)) in (None, stored):
        return first is not None
    second = make_sample(node, plan, reach)
    if first is None or second is None or first[_COUNT] != second[_COUNT]:
        return second is not None
    return all(stored.get(name) == first[name] for name in first if first[name] == second[name])
