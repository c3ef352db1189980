"""Keeping a loader in step with a trainer that names each epoch, as Lightning does."""

import operator
from typing import Any

from feedline.core import Loader
from feedline.core.extend import LoaderPass
from feedline.torch._lightning import HeldBackPass, calling_prefetcher, calling_trainer


class NamedEpochs:
    """Stands for a sampler, since trainers call `loader.sampler.set_epoch`."""

    def __init__(self, loader: Loader[Any]):
        self._loader = loader
        self.latest: int | None = None
        """The epoch that the trainer has last named. A loader that it cycles runs ahead of that."""
        self._held_back: HeldBackPass | None = None
        self._trainer_holds_a_batch = self._has_loaded_a_state = False
        self._owes_an_end = self._has_ended_again = False

    def resume(self, latest: int | None) -> None:
        """Call it once the loader has loaded a state."""
        self.latest, self._has_loaded_a_state = latest, True
        self._owes_an_end = latest is not None and self._loader.epoch > latest

    def ends_again(self) -> bool:
        """Whether the pass that begins now is to be empty.

        Lightning's checkpoint forgets which of several loaders have ended within the epoch, so
        one that had ended does so once more.
        """
        ends, self._owes_an_end = self._owes_an_end and calling_trainer() is not None, False
        self._has_ended_again |= ends
        return ends

    def held_back(self, inner: LoaderPass) -> LoaderPass:
        """Return a pass whose state leaves out the batch that the trainer holds in reserve."""
        self._held_back = HeldBackPass(inner, lambda: self._trainer_holds_a_batch)
        return self._held_back

    def set_epoch(self, epoch: int) -> None:
        previous, self.latest = self.latest, operator.index(epoch)
        goes_on, self._has_loaded_a_state = self._has_loaded_a_state and previous == epoch, False
        has_ended, self._has_ended_again = self._has_ended_again, False
        is_new = previous not in (None, epoch)
        fetcher = calling_prefetcher()
        self._trainer_holds_a_batch = fetcher is not None
        held = self._held_back if fetcher is not None and fetcher.batches else None
        is_right = held and held.start.epoch == epoch and not (is_new and held.start.position)
        if goes_on or (is_right and not has_ended):
            return
        self._owes_an_end = False
        self._loader.set_epoch(epoch)
        if is_new:
            self._loader.seek(0)
        if fetcher is not None and (held or has_ended):
            iter(fetcher)  # It drops the batch of another epoch, and takes the right one.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held_back": None}
