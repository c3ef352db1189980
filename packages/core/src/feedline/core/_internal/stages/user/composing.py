"""What `apply` can spare feedline.image's `Compose`, which is known to only read its columns."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.plan.node import Node, Stage
from feedline.core._internal.sources.arrays import ArrayTable
from feedline.core._internal.sources.borrowed import BorrowedRows
from feedline.core._internal.sources.nodes import SourceNode
from feedline.core._internal.stages.user.encoded import only_moves
from feedline.core._internal.stages.user.transform import Transform
from feedline.schema import Bytes, Image, Tensor, Text


class Loans(NamedTuple):
    """The arrays in memory that a transform reads in place, by the names of their columns."""

    arrays: dict[str, NDArray[Any]]
    columns: frozenset[tuple[int, str]]
    """What to add to a pass's `left_encoded`."""

    def borrowed(self, block: dict[str, Any]) -> dict[str, Any]:
        """Return the block, with the rows in the place of their numbers."""
        lent = [name for name in self.arrays if block[name].ndim == 1]
        return block | {name: BorrowedRows(self.arrays[name], block[name]) for name in lent}


_NO_LOANS = Loans({}, frozenset())


def loans_to(transform: Transform, node: Node) -> Loans:
    """Return the columns that reach the transform from `from_arrays`, with nothing done to them."""
    if not _is_compose(transform):
        return _NO_LOANS
    names = list(transform.encoded_columns)
    while isinstance(node, Stage) and node.traits.is_typed and not node.traits.batch_levels:
        names = [n for n in names if only_moves(node, n) and node.lineage.old_name(n) == n]
        node = node.parent
    if not (isinstance(node, SourceNode) and type(table := node.source) is ArrayTable):
        return _NO_LOANS
    arrays = {name: table.columns[name] for name in names if _is_plain(table.columns.get(name))}
    return Loans(arrays, frozenset((id(table), name) for name in arrays))


def has_steady_results(transform: Transform, node: Node) -> bool:
    """Whether all its blocks have one kind and dtype, so that none need be learnt from."""
    names = transform.input_columns or ()
    if not (_is_compose(transform) and node.traits.is_typed and len(names) == 1):
        return False
    feature = node.schema().get(names[0])
    if isinstance(feature, Bytes | Text):
        return True
    if not isinstance(feature, Image | Tensor):
        return False
    return feature.dtype.kind in "biuf" and None not in feature.shape[2:]


def _is_compose(transform: Transform) -> bool:
    """A subclass does not inherit this, since it may look at the columns itself."""
    return vars(type(transform)).get("borrows_rows") is True


def _is_plain(column: Any) -> bool:
    """Other arrays have to be converted, and so are copied anyway."""
    if not isinstance(column, np.ndarray) or column.ndim < 3:
        return False
    is_handled = column.dtype in (np.uint8, np.uint16, np.float32)
    return is_handled and column.flags.c_contiguous and column.flags.aligned
