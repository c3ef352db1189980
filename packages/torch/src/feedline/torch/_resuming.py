"""The loader's state within a checkpoint of transformers, and the steps that are left after it."""

import json
import math
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feedline.torch._loader import TorchLoader
from feedline.torch._passes import length_of

KEY = "feedline"
"""Its name among the `stateful_callbacks` of `trainer_state.json`."""


def checkpoint_to_resume(folder: Any) -> str | None:
    """Return the last whole checkpoint, or `None` if a kill has cut off the only ones."""
    names = (path.name.removeprefix("checkpoint-") for path in Path(folder).glob("checkpoint-*"))
    steps = sorted(filter(str.isdecimal, names), key=int, reverse=True)
    if not steps:
        raise ValueError(f"there is no checkpoint in {folder}. Leave out resume_from_checkpoint.")
    checkpoints = (Path(folder, f"checkpoint-{step}") for step in steps)
    return next(map(str, filter(_is_whole, checkpoints)), None)


def _is_whole(checkpoint: Path) -> bool:
    """The first rank writes the state last, and each of the others its random generators'."""
    try:
        _trainer_state(checkpoint)
    except (FileNotFoundError, json.JSONDecodeError):
        return False
    return all(map(zipfile.is_zipfile, checkpoint.glob("rng_state*.pth")))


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
            # The loop ends a stream's epoch after `max_steps` updates, counted from this number.
            done = min(_round_up(received, accumulation), step * accumulation)
            return cls(step, epoch, done, None, is_regular)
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
