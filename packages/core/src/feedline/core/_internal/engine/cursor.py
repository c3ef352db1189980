"""What the consumer has received."""

from feedline.core._internal.engine.driver import Span
from feedline.core._internal.engine.state import IteratorState


class Cursor:
    """Counts the elements of a pass. It holds no threads, so it can outlive the pass.

    Args:
        state: Where the pass starts.
        ranks: How many positions each element stands for.
    """

    def __init__(self, state: IteratorState, ranks: int):
        self._base, self._ranks = state, ranks
        self._span: Span | None = None
        self.taken = 0
        """How many elements of the current span have been received."""

    def enter(self, span: Span) -> None:
        """Go on to the next chunk.

        Args:
            span: Its positions.
        """
        if self._span is not None:
            self._base = self.progress()
        self._span, self.taken = span, 0

    def finish(self) -> None:
        self._base = self.state()._replace(finished=True)
        self._span, self.taken = None, 0

    def progress(self) -> IteratorState:
        """Return the state without its resume point, which takes longer to find."""
        if self._span is None:
            return self._base
        start, stop, is_last, _ = self._span
        position = min(start + self.taken * self._ranks, stop)
        received = self._base.received + self.taken
        return IteratorState(self._base.epoch, position, received, is_last and position == stop)

    def state(self) -> IteratorState:
        state = self.progress()
        if self._span is None:
            return state
        return state._replace(marks=self._span.resume_points(state.position))
