"""From packs to the fields with which transformers' models keep documents apart."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import torch

IGNORED = -100
"""The label that takes no part in the loss."""
LOSS_MASKS = ("loss_mask", "completion_mask", "assistant_masks")
_NOT_FOR_THE_MODEL = ("segment_ids", "attention_mask", *LOSS_MASKS)


def padding_free(batch: Mapping[str, Any]) -> dict[str, Any]:
    """Return a batch of packs as one row without padding, in which no document sees another.

    The result is for `model(**fields)`, and gives the loss that the documents give one by one.

    Args:
        batch: Tensors or arrays from `pack`: `input_ids` and `segment_ids`, and any others with
            a value for each token. Without `labels`, the ids are the labels. A token whose
            `loss_mask`, `completion_mask` or `assistant_masks` is 0 takes no part in the loss.

    Example:
        >>> from feedline.core import from_arrays
        >>> from feedline.torch.transformers import padding_free
        >>> packs = from_arrays({"input_ids": [[5, 6, 7], [8, 9]]}).pack("input_ids", 8)
        >>> fields = padding_free(packs.batch(1)[0])
        >>> fields["labels"], fields["cu_seq_lens_q"].tolist()
        (tensor([[-100,    6,    7, -100,    9]]), [0, 3, 5])
    """
    for name in ("input_ids", "segment_ids"):
        if name not in batch:
            raise KeyError(
                f"padding_free needs the column {name!r}, but the batch has {list(batch)}. Give it "
                "batches of pack(), with the tokens in a column named 'input_ids'."
            )
    columns = {name: _as_tensor(column) for name, column in batch.items()}
    segments = columns["segment_ids"]
    is_token, is_first = segments != 0, torch.ones_like(segments, dtype=torch.bool)
    is_first[..., 1:] = segments[..., 1:] != segments[..., :-1]
    is_first = is_first[is_token]
    fields: dict[str, Any] = {
        name: column[is_token][None]
        for name, column in columns.items()
        if torch.is_tensor(column) and column.shape[: segments.ndim] == segments.shape
    }

    # The model shifts the labels, so a document's first token would be predicted from another's.
    is_ignored = is_first[None]
    for name in fields.keys() & LOSS_MASKS:
        is_ignored = is_ignored | (fields[name] == 0)
    labels = fields.get("labels", fields["input_ids"]).long().masked_fill(is_ignored, IGNORED)
    # With an attention mask or a cache, models overlook where documents begin.
    fields = {name: field for name, field in fields.items() if name not in _NOT_FOR_THE_MODEL}
    fields |= {"input_ids": fields["input_ids"].long(), "labels": labels, "use_cache": False}
    return fields | _boundaries(is_first)


def _as_tensor(column: Any) -> Any:
    is_numbers = isinstance(column, np.ndarray) and column.dtype.kind in "biuf"
    column = torch.from_numpy(column) if is_numbers else column
    # PyTorch can do little with unsigned integers of more than one byte.
    is_unsigned = getattr(column, "dtype", None) in (torch.uint16, torch.uint32, torch.uint64)
    return column.long() if is_unsigned else column


def _boundaries(is_first: torch.Tensor) -> dict[str, Any]:
    starts, documents = is_first.nonzero()[:, 0], is_first.cumsum(0) - 1
    offsets = torch.cat([starts, starts.new_tensor([len(is_first)])]).int()
    longest = int(offsets.diff().max()) if len(starts) else 0
    places = torch.arange(len(is_first), device=is_first.device)
    return {
        "position_ids": (places - starts[documents])[None],
        "seq_idx": documents.int()[None],
        "cu_seq_lens_q": offsets,
        "cu_seq_lens_k": offsets,
        "max_length_q": longest,
        "max_length_k": longest,
    }
