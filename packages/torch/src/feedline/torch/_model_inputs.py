"""Batches as the keyword arguments of a transformers model."""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from feedline.core import Dataset, DatasetIterator, PipelineError
from feedline.core.extend import LoaderPass
from feedline.torch._loader import TorchLoader
from feedline.torch._padding_free import padding_free
from feedline.torch._passes import WrappingPass

_PADDING_FREE = ("seq_idx", "cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k")


class InputLoader(TorchLoader):
    """Gives the columns in `names`, or with `None` all, in the types that models take."""

    def __init__(self, dataset: Dataset, device: torch.device, names: Collection[str] | None):
        super().__init__(dataset, device)
        self._names = None if names is None else {*names, *_PADDING_FREE, "shift_labels"}

    def new_pass(self, iterator: DatasetIterator) -> LoaderPass:
        return _InputPass(super().new_pass(iterator), self._names)


class _InputPass(WrappingPass):
    def __init__(self, inner: LoaderPass, names: Collection[str] | None):
        super().__init__(inner)
        self._names = names

    def next_element(self) -> dict[str, Any]:
        inputs = _as_dict(self.inner.next_element())
        if "segment_ids" in inputs and "position_ids" in inputs:
            inputs = padding_free(inputs)
        return {
            name: value if name in _PADDING_FREE else _in_model_type(name, value)
            for name, value in inputs.items()
            if self._names is None or name in self._names
        }


def _as_dict(batch: Any) -> dict[str, Any]:
    """The label gets the name that transformers' own collator would give it."""
    if isinstance(batch, tuple) and len(batch) == 2 and isinstance(batch[0], Mapping):
        features, label = batch
        return {**features, **(label if isinstance(label, Mapping) else {"labels": label})}
    if not isinstance(batch, Mapping):
        raise PipelineError(
            f"a model takes its inputs by name, so a batch must be a dict, not {type(batch)}"
        )
    inputs = dict(batch)
    for name in ("label", "label_ids"):
        if name in inputs and "labels" not in inputs:
            inputs["labels"] = inputs.pop(name)
    return inputs


def _in_model_type(name: str, value: Any) -> Any:
    if not torch.is_tensor(value):
        return value
    if value.is_nested:
        raise PipelineError(
            f"the rows of {name!r} differ in length. Use pack, padded_batch or batch_by_length."
        )
    if value.dtype == torch.float64:
        return value.float()
    is_index = name.endswith(("ids", "labels", "positions"))
    return value.long() if is_index and not value.is_floating_point() else value
