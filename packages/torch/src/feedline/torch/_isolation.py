"""Finding out whether a model keeps the documents of a pack apart.

Some ignore the fields that say where documents begin, and would train on them as on one text. The
gradient of a later document's output with respect to an earlier one's input shows that: it is
exactly zero in a model that keeps them apart, whatever its weights and precision.
"""

import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import torch
from feedline.core import PipelineError

_TOKENS = 4
"""The length of each of the two documents."""

ToInputs = Callable[[Mapping[str, Any]], dict[str, Any]]


def require_isolation(model: Any, to_inputs: ToInputs) -> None:
    """`to_inputs` makes the model's arguments of a batch of packs."""
    name = type(model).__name__
    try:
        is_mixing = _mixes_documents(model, to_inputs)
    except Exception as error:  # A model may need other inputs, or have no backward pass.
        message = f"could not check that {name} keeps packed documents apart: {error!r}"
        warnings.warn(message, stacklevel=2)
        return
    if is_mixing:
        raise PipelineError(
            f"{name} lets the documents of a pack see each other, with its present attention and "
            "kernels. Give each document a row of its own with batch_by_length. Or, to train on "
            "each pack as one text, pack a column 'labels' too, and drop 'segment_ids'."
        )


def _mixes_documents(model: Any, to_inputs: ToInputs) -> bool:
    embedded: list[torch.Tensor] = []

    def watch(module: Any, args: Any, output: torch.Tensor) -> torch.Tensor:
        embedded.append(output.detach().requires_grad_())
        return embedded[-1].clone()  # Some models scale it in place.

    with ExitStack() as stack:
        for context in torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng([]):
            stack.enter_context(context)
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
            module.training = False
        embeddings = model.get_input_embeddings()
        stack.enter_context(embeddings.register_forward_hook(watch))

        places = torch.arange(2 * _TOKENS, device=next(embeddings.parameters()).device)[None]
        pack = {"input_ids": places, "position_ids": places, "segment_ids": places // _TOKENS + 1}
        inputs = to_inputs(pack)
        inputs.pop("labels", None)
        later = model(**inputs)[0][0, _TOKENS:].float()
        (gradient,) = torch.autograd.grad(later.square().mean(), embedded[0])
    return bool(gradient[0, :_TOKENS].nan_to_num().any())
