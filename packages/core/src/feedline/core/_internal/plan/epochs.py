"""Which epoch the next pass over a dataset is."""

from collections.abc import Sequence
from typing import NamedTuple

from feedline.samplers import Share


class Track(NamedTuple):
    """A kind of pass that counts its own epochs.

    Ranks cannot ask each other for the epoch, so each counts its own passes. The counts agree only
    if what one rank does alone, such as looking at a few rows, is counted apart.
    """

    shard: Share | None = None
    takes: tuple[int, ...] = ()
    is_look: bool = False


class EpochCounter:
    """The next epoch of each track. The datasets derived from a random stage share its counter."""

    def __init__(self) -> None:
        self.epochs: dict[Track, int] = {}


class Epochs:
    """The counters of one dataset, for one kind of pass."""

    def __init__(self, counters: Sequence[EpochCounter], track: Track):
        self._counters, self._track = counters, track

    def next(self) -> int:
        """Return the next pass's epoch. A partial pass is never behind the whole ones."""
        tracks = self._track, Track(self._track.shard)
        return max((c.epochs.get(track, 0) for c in self._counters for track in tracks), default=0)

    def begin_after(self, epoch: int) -> None:
        for counter in self._counters:
            counter.epochs[self._track] = max(counter.epochs.get(self._track, 0), epoch + 1)

    def set(self, epoch: int) -> None:
        for counter in self._counters:
            counter.epochs[self._track] = epoch
