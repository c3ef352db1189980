"""Dividing rows into steps, so that every rank gets equally many batches."""

from typing import NamedTuple

from feedline.core.errors import PipelineError
from feedline.samplers import Share


class Steps(NamedTuple):
    """A step is `size` rows for each rank, taken from consecutive positions."""

    size: int
    share: Share
    is_even: bool
    drop_remainder: bool

    @property
    def rows(self) -> int:
        return self.size * self.share.num_shards

    def number_from(self, first_row: int, total: int) -> int:
        """Return the number of steps from `first_row` on, of `total` rows."""
        full, tail = divmod(max(total - first_row, 0), self.rows)
        if not self.is_even:
            own = self.share.count(total) - self.share.count(total - tail)
            return full + (own >= (self.size if self.drop_remainder else 1))
        if self.borrows(first_row, total) and (self.size == 1 or not full):
            raise PipelineError(
                f"{total - first_row} rows in batches of {self.size} cannot give each of "
                f"{self.share.num_shards} ranks the same number of batches. Pass "
                "drop_remainder=True to batch, or even=False to shard."
            )
        return full + (tail > 0 and not self.drop_remainder)

    def borrows(self, first_row: int, total: int) -> bool:
        """Whether the last step takes rows from the one before, to have one for each rank."""
        tail = max(total - first_row, 0) % self.rows
        return self.is_even and not self.drop_remainder and 0 < tail < self.share.num_shards
