"""Batches as the keyword arguments of a transformers model."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from transformers.trainer_pt_utils import find_batch_size

import torch
from feedline.core import Dataset, DatasetIterator, PipelineError
from feedline.core.extend import LoaderPass
from feedline.torch._loader import TorchLoader
from feedline.torch._padding_free import IGNORED, LOSS_MASKS, padding_free
from feedline.torch._passes import WrappingPass

_PADDING_FREE = ("seq_idx", "cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k")


@dataclass(frozen=True)
class ModelInputs:
    """Turns a batch into the arguments of one model, in the types that it takes."""

    names: Collection[str] | None
    """The columns that it takes, or `None` for all."""
    is_encoder_decoder: bool

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        inputs = padding_free(batch) if _is_packed(batch) else self._with_masked_labels(batch)
        return {
            name: value if name in _PADDING_FREE else _in_model_type(name, value)
            for name, value in inputs.items()
            if self.names is None or name in self.names or name in (*_PADDING_FREE, "shift_labels")
        }

    def _with_masked_labels(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """Keep prompts and padding out of the loss, where there is a label for each token."""
        inputs = dict(batch)
        if "labels" not in inputs and "input_ids" in inputs and inputs.keys() & LOSS_MASKS:
            inputs["labels"] = inputs["input_ids"]
        labels: Any = inputs.get("labels")
        if not torch.is_tensor(labels) or labels.is_nested:
            return inputs
        if labels.ndim != 2 or labels.is_floating_point():
            return inputs
        # An encoder's mask says nothing of the decoder's tokens.
        padding = "decoder_attention_mask" if self.is_encoder_decoder else "attention_mask"
        for name in inputs.keys() & {*LOSS_MASKS, padding}:
            if getattr(inputs[name], "shape", None) == labels.shape:
                labels = labels.long().masked_fill(inputs[name] == 0, IGNORED)
        return inputs | {"labels": labels}


class InputLoader(TorchLoader):
    """Gives a model's arguments. It calls `before_packs` once, if the batches hold packs."""

    def __init__(
        self,
        dataset: Dataset,
        device: torch.device,
        to_inputs: ModelInputs,
        before_packs: Callable[[ModelInputs], None],
    ):
        super().__init__(dataset, device)
        self._to_inputs, self._before_packs, self._has_given_packs = to_inputs, before_packs, False
        self.rows = 0
        """How many rows or packs it has given."""

    def new_pass(self, iterator: DatasetIterator) -> LoaderPass:
        return _InputPass(super().new_pass(iterator), self._inputs_of)

    def _inputs_of(self, element: Any) -> dict[str, Any]:
        batch = _as_dict(element)
        if _is_packed(batch) and not self._has_given_packs:
            self._before_packs(self._to_inputs)
            self._has_given_packs = True
        self.rows += find_batch_size(batch) or 0
        return self._to_inputs(batch)


class _InputPass(WrappingPass):
    def __init__(self, inner: LoaderPass, inputs_of: Callable[[Any], dict[str, Any]]):
        super().__init__(inner)
        self._inputs_of = inputs_of

    def next_element(self) -> dict[str, Any]:
        return self._inputs_of(self.inner.next_element())


def _is_packed(batch: Mapping[str, Any]) -> bool:
    return "segment_ids" in batch and "position_ids" in batch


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
