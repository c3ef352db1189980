from collections.abc import Callable, Sequence

class Twister:
    def __init__(self, seed: int = 0, state: Sequence[int] | None = None) -> None: ...

class Draw:
    latest: int
    def __init__(
        self,
        twister: Twister,
        kind: str | Callable[[int], object],
        bound: int = 1,
        count: int = 1,
        sizes: tuple[Draw, ...] = (),
        choices: bytes | None = None,
        most: int = ...,
    ) -> None: ...
    def take(self) -> bytearray: ...
    def take_letters(self) -> bytearray: ...

def draw_rows(draws: list[Draw], count: int) -> None: ...
