"""Which epoch the next pass over a dataset is."""

from collections.abc import Sequence
from typing import NamedTuple

from feedline.core.errors import PipelineError
from feedline.samplers import Share

MOST_ELEMENTS_OF_A_LOOK = 100


class Track(NamedTuple):
    """A kind of pass that counts its own epochs.

    Ranks cannot ask each other for the epoch, so each counts its own passes. The counts agree only
    if what one rank does alone, such as looking at a few rows, is counted apart.
    """

    shard: Share | None = None
    takes: tuple[int, ...] = ()
    is_look: bool = False
    is_long_take: bool = False
    """Whether it is a loop over so many elements that it is likelier to train than to look."""


class EpochCounter:
    """The next epoch of each track. The datasets derived from a random stage share its counter."""

    def __init__(self, decides_rows: bool = True):
        self.epochs: dict[Track, int] = {}
        self.decides_rows = decides_rows
        """Whether epochs differ. Those of a generator do so only if it draws at random."""


class Epochs:
    """The counters of one dataset, for one kind of pass."""

    def __init__(self, counters: Sequence[EpochCounter], track: Track):
        self._counters, self._track = counters, track

    def next(self) -> int:
        """Return the next pass's epoch. A partial pass is never behind the whole ones."""
        tracks = self._track, Track(self._track.shard)
        return max((c.epochs.get(track, 0) for c in self._counters for track in tracks), default=0)

    def for_a_loop(self) -> int:
        """Return `next()`, unless the loop seems to be one of epochs that each take another number.

        That cannot be told from one rank's looks at the data, which must not move its count. Two
        numbers are common, as for training and for a score on some of its batches.
        """
        epoch, own = self.next(), self._track
        if not own.is_long_take:
            return epoch
        for counter in self._counters:
            readers = [track for track, count in counter.epochs.items() if count == epoch + 1]
            others = [each for each in readers if each.shard == own.shard and each.is_long_take]
            if len(others) > 1 and counter.decides_rows and own not in counter.epochs:
                raise PipelineError(
                    f"this take would read epoch {epoch} again, as two takes of other lengths "
                    "have. After shard, each length counts its own epochs, so that one rank may "
                    "look at the data alone. Name the epoch, as in take(n).iterator(epoch=epoch)."
                )
        return epoch

    def begin_after(self, epoch: int) -> None:
        for counter in self._counters:
            counter.epochs[self._track] = max(counter.epochs.get(self._track, 0), epoch + 1)

    def set(self, epoch: int) -> None:
        for counter in self._counters:
            counter.epochs[self._track] = epoch
