"""On how many rows at a time user code runs."""

from feedline.core._internal.workers.calls import Outcome

_MOST_BYTES = 8 << 20
_MOST_ROWS_UNSEEN, _MOST_ROWS_AT_FIRST = 128, 1024
_GROWTH = 4  # A chunk has at most this many times the rows that have been measured.


class ChunkSizer:
    """Sizes chunks of user code by time and memory.

    They are long enough to hide the overhead of a chunk, and short enough that the first row of
    a slow source does not wait.
    """

    def __init__(self, seconds: float = 0.005, most_rows: int = 16384):
        self._seconds, self._most_rows = seconds, most_rows
        self.size, self._rows_seen = 1, 0
        self.seconds_per_row = 0.0
        self._size_at_first = _MOST_ROWS_AT_FIRST
        """For later passes. Even the largest rows so far would fit, should they come first."""

    def record(self, outcome: Outcome) -> None:
        if outcome.done:
            by_time = self._seconds / max(outcome.seconds, 1e-9)
            by_size = _MOST_BYTES / max(outcome.nbytes, 1)
            self._rows_seen += outcome.done
            self._size_at_first = max(min(self._size_at_first, int(outcome.done * by_size)), 1)
            rows = min(int(outcome.done * min(by_time, by_size)), _GROWTH * self._rows_seen)
            if outcome.counts is not None and not outcome.counts.any():
                rows = min(rows, _MOST_ROWS_UNSEEN)  # How large results are is yet to be seen.
            self.size = min(max(rows, 1), self._most_rows)
            self.seconds_per_row = outcome.seconds / outcome.done

    def for_next_pass(self) -> "ChunkSizer":
        """Return one that starts with what this has learnt, though other rows may come first."""
        sizer = ChunkSizer(self._seconds, self._most_rows)
        sizer.size, sizer._size_at_first = min(self.size, self._size_at_first), self._size_at_first
        sizer.seconds_per_row = self.seconds_per_row
        return sizer
