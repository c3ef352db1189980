"""Going through folders and patterns, past leftovers and never into a versioned table."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import translate

from feedline.core.files._names import is_leftover, is_partition, uncompressed_name
from feedline.core.files._trees import Entry, Tree, has_wildcard
from feedline.schema import DataError

DEEPEST = 64
SIGNS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", ".hoodie_partition_metadata": "a Hudi"}


class Walker:
    """Lists each folder of a file system at most once."""

    def __init__(self, tree: Tree):
        self.tree = tree
        self._listed: dict[Entry, list[Entry]] = {}

    def everything_in(self, folder: Entry) -> list[Entry]:
        """Return a folder's entries, leftovers included."""
        if folder not in self._listed:
            self._listed[folder] = self.tree.children(folder)
        return self._listed[folder]

    def children(self, folder: Entry) -> list[Entry]:
        entries = self.everything_in(folder)
        return [entry for entry in entries if not is_leftover(entry.name, entry.kind == "folder")]

    def below(self, folders: list[Entry]) -> list[Entry]:
        """Return the files and folders at any depth in some folders."""
        found: list[Entry] = []
        for _ in range(DEEPEST):
            level = [entry for own in self.tree.for_each(self.children, folders) for entry in own]
            found += level
            if not (folders := only_folders(level)):
                return found
        raise DataError(f"{self.tree.describe(folders[0].path)} is over {DEEPEST} folders deep")

    def folders_below_root(self) -> list[Entry]:
        """Return the folders that have been listed so far."""
        return [folder for folder in self._listed if folder.relative]

    def levels(self, folders: list[Entry], most: int | None = None) -> Iterator[list[Entry]]:
        """Yield the entries at each depth, of all folders that may be listed or of the `most`."""
        for _ in range(DEEPEST):
            ranked = sorted(folders, key=lambda each: (not is_partition(each.name), each.relative))
            found = self.tree.for_each(self._children_if_allowed, ranked[:most])
            level = [entry for own in found for entry in own]
            yield level
            if not (folders := only_folders(level)):
                return

    def _children_if_allowed(self, folder: Entry) -> list[Entry]:
        with suppress(PermissionError, FileNotFoundError):
            return self.children(folder)
        return []

    def split_pattern(self, pattern: str) -> tuple[Entry, list[str]]:
        """Return the folder in which a pattern begins, and its parts from there on."""
        parts = pattern.rstrip("/").split("/")

        def start(count: int) -> str:
            return "/".join(parts[:count]) or ("/" if count else "")

        count = 0
        # A folder that exists is no pattern, though its name may have brackets.
        while count < len(parts) - 1 and (
            not has_wildcard(parts[count])
            or ("*" not in parts[count] and self.tree.kind(start(count + 1)) == "folder")
        ):
            count += 1
        return Entry(start(count), "", "folder"), [part for part in parts[count:] if part]

    def match(self, root: Entry, parts: list[str]) -> list[Entry]:
        """Return what the parts of a pattern match. `**` stands for any number of folders."""
        found = [root] if self.tree.kind(root.path) == "folder" else []
        for number, part in enumerate(parts, 1):
            folders = only_folders(found)
            # What a link that leads nowhere should hold cannot be known, so it stays a match.
            lost = [entry for entry in found if entry.kind == "dangling link"]
            found = [entry for entry in lost if "." not in entry.name or is_partition(entry.name)]
            if part == "**":
                found += self.below(folders) + (folders if number < len(parts) else [])
            else:
                found += self._match_part(folders, part)
            found = list(dict.fromkeys(found))
        return found

    def _match_part(self, folders: list[Entry], part: str) -> list[Entry]:
        if part in (".", ".."):
            return [each.child(part, f"{each.path}/{part}", "folder") for each in folders]
        matches = re.compile(translate(part)).match
        # A leftover is matched only by a part that spells it, such as `cache-*.arrow`.
        spells_leftover = is_leftover(part, False) or is_leftover(part, True)
        lister = self.everything_in if spells_leftover else self.children
        found = self.tree.for_each(lister, folders)
        return [entry for own in found for entry in own if matches(entry.name)]

    def refuse_versioned_tables(self, root: Entry, files: list[Entry]) -> None:
        """Raise if a Delta, Hudi or Iceberg table holds the root, or any of the files."""
        holding = {file.relative.rpartition("/")[0] for file in files}
        for relative in list(holding):
            while (relative := relative.rpartition("/")[0]) not in holding:
                holding.add(relative)
        holders = [each for each in self._listed if each.relative in holding]
        for folder in dict.fromkeys([root, *holders]):
            self._refuse_versioned_table(folder)
        self.refuse_versioned_tables_above(root)

    def refuse_versioned_tables_above(self, root: Entry) -> None:
        """A partition of a table, or Iceberg's "data", has the signs in a folder above it."""
        path = self.tree.absolute(root.path)
        while is_partition(name := posixpath.basename(path)) or name == "data":
            path = posixpath.dirname(path)
            if path.strip("/"):  # The top of an object store is its list of buckets.
                self._refuse_versioned_table(Entry(path, "", "folder"))

    def _refuse_versioned_table(self, folder: Entry) -> None:
        if kind := self._versioned_kind(folder):
            raise DataError(
                f"{self.tree.describe(folder.path)} is {kind} table, whose folder also holds "
                "deleted and replaced rows. Pass the list of its current files."
            )

    def _versioned_kind(self, folder: Entry) -> str | None:
        with suppress(PermissionError, FileNotFoundError):
            for entry in self.everything_in(folder):
                if entry.name in SIGNS:
                    return SIGNS[entry.name]
                if entry.name == "metadata" and entry.kind == "folder":
                    names = (uncompressed_name(each.name) for each in self.everything_in(entry))
                    if any(name.endswith(".metadata.json") for name in names):
                        return "an Iceberg"
        return None


def only_folders(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.kind == "folder"]


def only_files(entries: list[Entry]) -> list[Entry]:
    """Return the files, and the dangling links that may stand for some."""
    return [entry for entry in entries if entry.kind != "folder"]
