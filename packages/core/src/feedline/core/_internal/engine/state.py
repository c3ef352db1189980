"""Where a consumer stands in a pass, and that state as JSON."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from feedline.core._internal.plan.fingerprint import digest_of_json, evidence, fingerprint
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import ResumePoint
from feedline.core.errors import StateError
from feedline.schema.errors import excerpt

VERSION = 2
_START_ANEW = "or start a new epoch with iterator(epoch=)."


class IteratorState(NamedTuple):
    epoch: int
    position: int = 0
    """The next element, counted over all ranks."""
    received: int = 0
    finished: bool = False
    marks: ResumePoint = None

    @property
    def counts_as_a_pass(self) -> bool:
        """Whether the consumer did more than peek, so that the next pass is another epoch."""
        return self.finished or self.received > 1


class StateFormat:
    """Saves and loads the states of one pipeline.

    Version 1 lacks the key "tables", and has no resume points for filters and generators.
    """

    def __init__(self, node: Node):
        self.node = node

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self.node)

    @cached_property
    def _evidence(self) -> str | None:
        return evidence(self.node)

    def save(self, state: IteratorState) -> dict[str, Any]:
        saved = {"version": VERSION, "fingerprint": self._fingerprint, **state._asdict()}
        if state.position and not state.finished and self._evidence:
            saved["tables"] = self._evidence
        return saved | {"check": _checksum(saved)}

    def load(self, saved: Mapping[str, Any]) -> IteratorState:
        if not isinstance(saved, Mapping) or "version" not in saved:
            fix = "; pass it through json.loads" if isinstance(saved, str | bytes) else ""
            raise StateError(f"{excerpt(saved)} is not what state_dict() returns{fix}")
        if saved["version"] not in (1, VERSION):
            raise StateError(f"the state has format version {saved['version']!r}; upgrade feedline")
        if saved.get("fingerprint") != self._fingerprint:
            raise StateError(
                "this state was saved from other data, another seed or other stages. Build the "
                f"same pipeline to resume it, {_START_ANEW}"
            )
        if not _is_intact(saved):
            raise StateError(f"the state is damaged: {excerpt(dict(saved), 200)}")
        if "tables" in saved and saved["tables"] != self._evidence:
            raise StateError(
                "a cache, a filter or a split now has other rows than when this state was saved, "
                f"so resuming would repeat some and lose others. Restore the code, {_START_ANEW}"
            )
        return IteratorState(*(saved[name] for name in IteratorState._fields))


def _checksum(saved: Mapping[str, Any]) -> str:
    """Stages trust their resume points, so an edited or damaged state must not get to them."""
    values = [saved[name] for name in IteratorState._fields]
    if "tables" in saved:
        values.append(saved["tables"])
    return digest_of_json(values)[:8]


def _is_intact(saved: Mapping[str, Any]) -> bool:
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        return bool(saved["check"] == _checksum(saved))
    return False
