from typing import Any

from numpy.typing import NDArray

def is_plain(text: NDArray[Any]) -> bool: ...
def format_lines(
    columns: list[tuple[NDArray[Any], NDArray[Any] | None, NDArray[Any] | None]],
    rows: int,
    delimiter: int,
) -> NDArray[Any]: ...
