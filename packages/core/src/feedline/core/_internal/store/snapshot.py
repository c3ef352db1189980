"""Hashes of code and data that change whenever their results might, as far as can be seen."""

import hashlib
import os
import types
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from feedline.core._internal.store.parts_of import OpenDict, Parts, UnreadableStateError, parts_of
from feedline.core._internal.workers.modules import is_library_object

_LONGEST_PATH = 4096
_MOST_PARTS, _MOST_PLACES = 256, 20_000
_ATOMS = frozenset((type(None), type(...), bool, int, float, complex, str, bytes))
_ALWAYS_WHOLE = types.CodeType, types.ModuleType, frozenset, set


class Snapshot:
    """A hash for each place within some values, so that a change can be told from its neighbours.

    A place is a chain of labels, such as a function's global and that object's attribute.
    """

    def __init__(self) -> None:
        self.digests: dict[str, str] = {}
        self.library_places: set[str] = set()
        """The places within objects of libraries, such as a tokenizer."""
        self.texts: set[str] = set()
        """The strings met on the way, some of which may name files."""
        self.mapped_files: set[str] = set()
        """The files behind the arrays met on the way."""
        self.obstacles: list[str] = []
        """The types met whose state cannot be read."""
        self._places: dict[int, tuple[str, object]] = {}

    def add(self, label: str, root: object) -> None:
        pending = [(_short_hash(label), root, False, False)]
        while pending:
            place, value, is_in_library, is_in_tokenizer = pending.pop()
            is_in_library = is_in_library or is_library_object(value)
            is_in_tokenizer = is_in_tokenizer or hasattr(type(value), "get_vocab")
            if is_in_library:
                self.library_places.add(place)
            if id(value) in self._places:
                self.digests[place] = self._places[id(value)][0]
                continue
            if type(value) in _ATOMS or isinstance(value, (os.PathLike, *_ALWAYS_WHOLE)):
                self.digests[place] = self.digest_of(value)
                continue
            # The words of a vocabulary, such as "log" and "/home", do not name files.
            is_vocabulary = is_in_tokenizer and _is_large_container(value)
            reader = Snapshot() if is_vocabulary else self
            parts = list(reader._parts(value))
            if len(parts) > _MOST_PARTS or len(self.digests) > _MOST_PLACES:
                self.digests[place] = reader.digest_of(parts)
                if is_vocabulary:
                    self.obstacles += reader.obstacles
            else:
                labels = [] if type(value) is OpenDict else [label for label, _ in parts]
                self.digests[place] = _short_hash(f"{type(value).__name__} {labels!a}")
                pending += (
                    (_short_hash(f"{place} {label!a}"), part, is_in_library, is_in_tokenizer)
                    for label, part in parts
                )
            if not isinstance(value, tuple):  # Whether equal tuples are one object is chance.
                self._places[id(value)] = place, value

    def digest_of(self, root: object) -> str:
        """Return one hash of a value with all its parts."""
        digest = hashlib.blake2b(digest_size=8, usedforsecurity=False)
        seen: dict[int, tuple[int, object]] = {}
        pending = [root]
        while pending:
            value = pending.pop()
            digest.update(type(value).__name__.encode())
            if isinstance(value, os.PathLike):
                value = os.fsdecode(value)
            if type(value) is str and len(value) < _LONGEST_PATH:
                self.texts.add(value)
            if type(value) is bytes:
                digest.update(b"%d;" % len(value) + value)
            elif type(value) in _ATOMS:
                digest.update(b"%a;" % (value,))
            elif id(value) in seen:
                digest.update(b"again %d;" % seen[id(value)][0])
            elif type(value) is not OpenDict:
                if not isinstance(value, tuple | frozenset):
                    seen[id(value)] = len(seen), value
                parts = self._unlabelled_parts(value)
                digest.update(b"%d;" % len(parts))
                if len(parts) > _MOST_PARTS and (spelled := self._spelled(list(parts))):
                    digest.update("".join(reversed(spelled)).encode())
                else:
                    pending += parts
        return digest.hexdigest()

    def _spelled(self, values: Sequence[Any]) -> list[str] | None:
        """Return what `digest_of` hashes for each, if all are atoms or tuples of one layout.

        It takes them a column at a time, which is several times as quick.
        """
        kind, *others = set(map(type, values))
        if others or kind is bytes:
            return None
        if kind is str:
            self.texts.update(text for text in values if len(text) < _LONGEST_PATH)
        if kind in _ATOMS:
            name = kind.__name__
            return [f"{name}{value!a};" for value in values]
        if kind is not tuple or len(set(map(len, values))) > 1 or len(values[0]) > _MOST_PARTS:
            return None
        columns = [[f"tuple{len(values[0])};"] * len(values)]
        for number in reversed(range(len(values[0]))):
            if (column := self._spelled(list(map(itemgetter(number), values)))) is None:
                return None
            columns.append(column)
        return list(map("".join, zip(*columns, strict=True)))

    def _unlabelled_parts(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return value
        if type(value) in (dict, types.MappingProxyType):
            return value.items()
        return [part for _, part in self._parts(value)]

    def _parts(self, value: Any) -> Parts:
        if type(value) is OpenDict:
            return list(value.items())
        if type(value) is dict:
            self.texts.update(key for key in value if type(key) is str and len(key) < _LONGEST_PATH)
        base = value
        while isinstance(base, np.ndarray):
            if isinstance(base, np.memmap) and base.filename:
                self.mapped_files.add(os.fspath(base.filename))
            base = base.base
        try:
            return parts_of(value)
        except UnreadableStateError:
            self.obstacles.append(type(value).__name__)
            return []

    def changed_places(self, earlier: dict[str, str]) -> set[str]:
        """A part that has come or gone shows in the place that holds it."""
        return {place for place, old in earlier.items() if self.digests.get(place, old) != old}


def _is_large_container(value: object) -> bool:
    return isinstance(value, dict | list) and len(value) > _MOST_PARTS


def _short_hash(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8, usedforsecurity=False).hexdigest()
