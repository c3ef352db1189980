"""What a stored cache was made from, and whether that has changed."""

import os
import warnings
from typing import Any

from feedline.core._internal.engine.learning import can_look_ahead
from feedline.core._internal.plan.node import Node, walk
from feedline.core._internal.store.samples import Start, make_sample, sample_plan, still_gives
from feedline.core._internal.store.snapshot import Snapshot
from feedline.core._internal.store.stamps import Stamps, are_unchanged, file_stamps, whole_stamps
from feedline.core.files._local import FileIdentity, files_in


class Recipe:
    """The stages, their data and their user code, as they are before the cache is built or opened.

    A `key` from the user takes the place of the code. With `can_sample`, rows may be made twice.
    """

    def __init__(self, node: Node, folder: str, key: str | None, can_sample: bool):
        self._node, self._folder = node, folder
        nodes = list(walk(node))
        numbers = {each: number for number, each in enumerate(nodes)}
        inputs = [each.cache_inputs() for each in nodes]
        stages = [
            [
                each.name,
                each.settings() if each.parents else None,
                [numbers[p] for p in each.parents],
            ]
            for each in nodes
        ]
        data = Snapshot()
        digests = [data.digest_of(stages), data.digest_of(inputs)]
        if any(text.startswith(os.path.join(folder, "data-")) for text in data.texts):
            raise FileExistsError(f"this dataset reads from {folder}; cache it in another folder")

        self._code = [(each, code) for each in nodes if (code := each.user_code()) is not None]
        self._before, source_texts = self._snapshot()
        self._latest = self._before
        source_files = file_stamps(source_texts, True, folder)
        self._named_files = self._stamps()
        paths = [*source_files, *self._named_files, *data.mapped_files, *self._before.mapped_files]
        self.sources = [*files_in(inputs), *(FileIdentity(path, None) for path in paths)]

        self._checks_code = key is None and bool(self._code)
        self._samples = self._checks_code and can_sample
        obstacles = data.obstacles + self._before.obstacles
        if key is None and obstacles:
            warnings.warn(
                f"the cache in {folder} is rebuilt in every run, since there is no telling whether "
                f"the {obstacles[0]} object that it depends on has changed. Pass key= to decide.",
                stacklevel=2,
            )
            key, self._checks_code, self._samples = os.urandom(16).hex(), False, False
        self._key = data.digest_of([digests, source_files if key is None else key])
        self._data_files = [file.path for file in files_in(inputs) if file.path]
        self._data_files += source_files if key is None else ()
        self._verdicts: list[tuple[Any, bool]] = []

    def _snapshot(self) -> tuple[Snapshot, set[str]]:
        """Return one of all the user code, and the strings in that of the sources."""
        snapshot = Snapshot()
        for number, (node, code) in enumerate(self._code):
            if not node.parents:
                snapshot.add(str(number), code)
        source_texts = set(snapshot.texts)
        for number, (node, code) in enumerate(self._code):
            if node.parents:
                snapshot.add(str(number), code)
        return snapshot, source_texts

    def _stamps(self) -> Stamps:
        return file_stamps(self._before.texts, False, self._folder)

    def is_steady(self) -> bool:
        """Whether the libraries' objects in the code are as they were when this was last asked.

        Their state does not show in the user's own code. One that cannot be read may have changed.
        """
        if not (self._before.library_places or self._before.obstacles):
            return True
        earlier, self._latest = self._latest, self._snapshot()[0]
        changed = self._latest.changed_places(earlier.digests)
        return not self._latest.obstacles and changed.isdisjoint(earlier.library_places)

    def notes(self, length: int, starts: list[Start], reach: int | None = None) -> dict[str, Any]:
        """Return what to keep with a cache that has just been built, or its first `reach` rows."""
        notes: dict[str, Any] = {"key": self._key, "inputs": {}, "places": {}, "sample": None}
        notes["contents"] = whole_stamps(self._data_files)
        if not self._checks_code:
            return notes
        # What the code has changed by running is its output, such as a log or a memo.
        files = self._stamps()
        changed = self._snapshot()[0].changed_places(self._before.digests)
        notes["inputs"] = {
            p: stamp for p, stamp in self._named_files.items() if files.get(p) == stamp
        }
        notes["contents"] |= whole_stamps(notes["inputs"].keys() - notes["contents"].keys())
        notes["places"] = {p: d for p, d in self._before.digests.items() if p not in changed}
        notes["keeps_state"] = not changed <= self._before.library_places
        # Only now, since running code that keeps state changes what it gives. An unfinished build
        # still has its generator open, which a second pass could disturb.
        if self._samples and (reach is None or can_look_ahead(self._node)):
            plan = sample_plan(self._node, length, starts)
            if (digests := make_sample(self._node, plan, reach)) is not None:
                notes["sample"] = [plan, digests] if reach is None else [plan, digests, reach]
        return notes

    def is_current(self, notes: dict[str, Any]) -> bool:
        """Whether the cache with these notes holds the rows that building it now would give."""
        if notes.get("key") is None:
            raise FileExistsError(
                f"{self._folder} holds rows that cache() did not write, and would lose them. "
                "Give the cache a folder of its own, or delete this one."
            )
        for judged, verdict in self._verdicts:
            if judged == notes:
                return verdict
        has_same_data = notes["key"] == self._key and are_unchanged(notes.get("contents", {}))
        self._verdicts.append((notes, has_same_data and self._has_same_code(notes)))
        return self._verdicts[-1][1]

    def _has_same_code(self, notes: dict[str, Any]) -> bool:
        if any(self._named_files.get(path) != stamp for path, stamp in notes["inputs"].items()):
            return False
        changed = self._before.changed_places(notes["places"])
        if notes["sample"] is None:
            return not changed
        # A library's object, such as a tokenizer, may hold the options of its last call. The
        # sample calls it again, which is harmless as long as the user's own code keeps no state.
        if changed and (notes["keeps_state"] or not changed <= self._before.library_places):
            return False
        if not still_gives(self._node, *notes["sample"]):
            return False
        return not changed or not self._snapshot()[0].changed_places(notes["places"])
