"""Where a consumer stands in a pass, and that place as JSON."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass, fields
from typing import Any

from feedline.core.engine.node import Mark, Node
from feedline.core.errors import StateError
from feedline.samplers.keys import blake2b
from feedline.schema.errors import excerpt

STATE_VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class Place:
    epoch: int
    position: int = 0
    """The next element, counted over all ranks."""
    received: int = 0
    finished: bool = False
    marks: Mark = None

    @property
    def counts_as_a_pass(self) -> bool:
        """Whether the consumer did more than peek, so that the next pass is another epoch."""
        return self.finished or self.received > 1


def fingerprint(node: Node) -> str:
    return _digest(node.describe())


def _digest(value: object) -> str:
    import json

    return blake2b(json.dumps(value).encode(), digest_size=16).hexdigest()


def save_place(place: Place, pipeline: str) -> dict[str, Any]:
    return {
        "version": STATE_VERSION,
        "fingerprint": pipeline,
        **asdict(place),
        "check": _check(place),
    }


def _check(place: Place) -> str:
    """Stages trust their marks, so a state that was edited or damaged must not get to them."""
    return _digest(astuple(place))[:8]


def load_place(state: Mapping[str, Any], pipeline: str) -> Place:
    if not isinstance(state, Mapping) or "version" not in state:
        fix = "; pass it through json.loads" * isinstance(state, str | bytes)
        raise StateError(f"{excerpt(state)} is not what state_dict() returns{fix}")
    if state["version"] != STATE_VERSION:
        raise StateError(f"the state has format version {state['version']!r}; upgrade feedline")
    if state.get("fingerprint") != pipeline:
        raise StateError(
            "this state was saved from other data, another seed or other stages. Build the same "
            "pipeline to resume it, or start a new epoch with iterator(epoch=)."
        )
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        place = Place(*(state[field.name] for field in fields(Place)))
        if state["check"] == _check(place):
            return place
    raise StateError(f"the state is damaged: {excerpt(dict(state), 200)}")
