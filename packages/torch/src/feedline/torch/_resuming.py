"""The loader's state within a checkpoint of transformers, and the steps that are left after it."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feedline.torch._loader import TorchLoader
from feedline.torch._passes import length_of

KEY = "feedline"
"""Its name among the `stateful_callbacks` of `trainer_state.json`."""


def last_whole_checkpoint(folder: Any) -> str | None:
    """A run that was killed while it saved has left one without its state, which is saved last."""
    steps = (path.name.removeprefix("checkpoint-") for path in Path(folder).glob("checkpoint-*"))
    for step in sorted(filter(str.isdecimal, steps), key=int, reverse=True):
        with suppress(FileNotFoundError, json.JSONDecodeError):
            _trainer_state(checkpoint := Path(folder, f"checkpoint-{step}"))
            return str(checkpoint)
    return None


def _trainer_state(checkpoint: Path) -> Any:
    return json.loads((checkpoint / "trainer_state.json").read_bytes())


@dataclass(frozen=True)
class Resumption:
    """Where a resumed run begins, in the units of transformers' loop.

    That loop takes the place in an epoch from the number of updates so far, which is wrong once
    the number of ranks or the batch size has changed, and after the first epoch of a stream.
    """

    global_step: int
    epoch: int
    batches_done: int
    """A whole number of updates."""
    batches: int | None
    """Those done and those left in this epoch, unless the data is a stream."""
    is_regular: bool
    """Whether the whole epoch has had the batches that it has now."""

    @classmethod
    def load(
        cls, checkpoint: str, loader: TorchLoader, ranks: int, accumulation: int
    ) -> "Resumption | None":
        """Give the loader its state, unless the checkpoint has none."""
        state = _trainer_state(Path(checkpoint))
        if (saved := (state.get("stateful_callbacks") or {}).get(KEY)) is None:
            return None
        loader.load_state_dict(saved["loader"])
        length, received = length_of(loader), loader.state_dict()["received"]
        is_regular = not received or saved["steps"] == [length, ranks]
        step, epoch = state["global_step"], loader.epoch
        if length is None:
            return cls(step, epoch, _round_up(received, accumulation), None, is_regular)
        left = length - received if is_regular else loader.remaining()
        done = _round_up(max(length - left, min(received, 1)), accumulation)
        return cls(step, epoch, done, done + left, is_regular)

    def updates_left_in_epoch(self, accumulation: int) -> int:
        assert self.batches is not None
        return math.ceil((self.batches - self.batches_done) / accumulation)


def _round_up(number: int, unit: int) -> int:
    return math.ceil(number / unit) * unit


def saved_state(loader: TorchLoader, ranks: int, resumption: Resumption | None) -> dict[str, Any]:
    is_regular = resumption is None or resumption.is_regular or resumption.epoch != loader.epoch
    steps = [length_of(loader), ranks] if is_regular else None
    return {"loader": loader.state_dict(), "steps": steps}
