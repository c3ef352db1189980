from collections.abc import Callable
from typing import Any

class RowCall:
    def __init__(
        self,
        function: Callable[..., Any],
        json_names: frozenset[str],
        keep: Callable[[Any, dict[str, Any]], Any],
    ) -> None: ...
    def __call__(self, row: dict[str, Any], *others: Any) -> Any: ...
