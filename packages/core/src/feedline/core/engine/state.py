"""Where a consumer stands in a pass, and that place as JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from hashlib import blake2b
from typing import Any

from feedline.core.engine.node import Mark, Node
from feedline.core.errors import StateError
from feedline.schema.errors import excerpt

STATE_VERSION = 1


@dataclass(frozen=True)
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
    import json

    return blake2b(json.dumps(node.describe()).encode(), digest_size=16).hexdigest()


def save_place(place: Place, pipeline: str) -> dict[str, Any]:
    return {"version": STATE_VERSION, "fingerprint": pipeline, **asdict(place)}


def load_place(state: Mapping[str, Any], pipeline: str) -> Place:
    if not isinstance(state, Mapping) or "version" not in state:
        raise StateError(f"{excerpt(state)} is not what state_dict() returns")
    if state["version"] != STATE_VERSION:
        raise StateError(f"the state has format version {state['version']!r}; upgrade feedline")
    if state.get("fingerprint") != pipeline:
        raise StateError(
            "this state was saved from other data, another seed or other stages. Build the same "
            "pipeline to resume it, or start a new epoch with iterator(epoch=)."
        )
    counts = [state.get(name) for name in ("epoch", "position", "received")]
    if not (
        all(type(count) is int for count in counts)
        and isinstance(state.get("finished"), bool)
        and _holds_only_counts([*counts, state.get("marks", "missing")])
    ):
        raise StateError(f"the state is damaged: {excerpt(dict(state), 200)}")
    return Place(
        state["epoch"], state["position"], state["received"], state["finished"], state["marks"]
    )


def _holds_only_counts(mark: object) -> bool:
    if isinstance(mark, list | tuple):
        return all(map(_holds_only_counts, mark))
    return mark is None or (type(mark) is int and 0 <= mark < 2**62)
