"""What a pickled or copied dataset leaves behind."""

from typing import Any


class HasTransients:
    """A base for objects with locks, mappings or results that a copy has to make anew.

    A subclass names those attributes in `_transients`, and sets them in `_begin`.
    """

    _transients: tuple[str, ...] = ()

    def _begin(self) -> None:
        """Set the attributes that `_transients` names, except for cached properties."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self._transients}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._begin()
