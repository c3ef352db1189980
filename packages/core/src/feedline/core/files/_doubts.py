"""Refusing a folder with files that may be more rows, or may be copies and notes.

Reading such a file could double rows, and leaving it out could lose them. A pattern decides.
"""

import json
import os
from contextlib import closing

from feedline.core.files._doubles import refuse_dangling_links
from feedline.core.files._names import is_description, is_partition, is_set_aside
from feedline.core.files._trees import Entry, Tree
from feedline.schema import DataError

_HEAD_BYTES = 1 << 20


def refuse_unlike_names(tree: Tree, root: Entry, data: list[Entry], others: list[Entry]) -> None:
    """Raise if a file whose name fits less well than those of `data` may hold rows too."""
    for file in sorted(others):
        refuse_dangling_links(tree, [file])
        if _may_hold_rows(tree, file):
            raise DataError(
                f"{tree.describe(file.path)} may hold rows too, but is not named like "
                f"{min(data).relative}. Move it, or read the others {_as_named(tree, root, data)}."
            )


def _may_hold_rows(tree: Tree, file: Entry) -> bool:
    """An empty file has none, and nor has one JSON object with a name like `state.json`."""
    is_json = is_description(file.name)
    with closing(tree.input(file.path, None if is_json else "none").pieces(_HEAD_BYTES)) as pieces:
        head = next(pieces, b"").removeprefix(b"\xef\xbb\xbf").strip()
    if not is_json or not head.startswith(b"{"):
        return bool(head)
    text = head.decode(errors="replace")
    try:
        return json.JSONDecoder().raw_decode(text)[1] < len(text)
    except (ValueError, RecursionError):  # The first object is longer than the head, or is no JSON.
        return False


def refuse_mixed_layout(tree: Tree, root: Entry, files: list[Entry]) -> None:
    """Raise if some of a folder's files lie apart from the others."""
    # One file stands for its folder.
    by_folder = {file.relative.rpartition("/")[0]: file for file in reversed(files)}
    samples = [by_folder[folder] for folder in sorted(by_folder)]
    if doubt := _beside_partitions(samples) or _below_data(samples) or _set_aside(samples):
        file, problem = doubt
        advice = f"Move it, or read all {_as_named(tree, root, files)}"
        if not samples[0].folders and file is not samples[0]:
            at_top = [each for each in files if not each.folders]
            advice += f", or only the top {_as_named(tree, root, at_top)}"
        raise DataError(f"{tree.describe(file.path)} {problem}. {advice}.")


Doubt = tuple[Entry, str]


def _beside_partitions(files: list[Entry]) -> Doubt | None:
    partitioned: dict[tuple[str, ...], Entry] = {}
    for file in files:
        for depth, name in enumerate(folders := file.folders):
            if is_partition(name):
                partitioned.setdefault(tuple(folders[:depth]), file)
    for file in files if partitioned else ():
        folders = file.folders
        for depth, name in enumerate([*folders, ""]):
            if not is_partition(name) and (other := partitioned.get(tuple(folders[:depth]))):
                return file, f"lies beside partitions, such as {other.relative}"
    return None


def _below_data(files: list[Entry]) -> Doubt | None:
    if len(files) > 1 and not files[0].folders:
        return files[1], "is in a subfolder, and the folder has data of its own"
    return None


def _set_aside(files: list[Entry]) -> Doubt | None:
    aside = [file for file in files if any(map(is_set_aside, file.folders))]
    if 0 < len(aside) < len(files):
        return aside[0], "is in a folder whose name begins with '_', which some programs pass over"
    return None


def _as_named(tree: Tree, root: Entry, files: list[Entry]) -> str:
    """Say how to name some files. A pattern is offered only if it would match all of them."""
    suffix, *others = {os.path.splitext(file.name)[1] for file in files}
    if others or not suffix:
        return "as a list of files"
    depth = "**/" if any(file.folders for file in files) else ""
    pattern = f"{tree.describe(root.path).rstrip('/')}/{depth}*{suffix}"
    return f"as {pattern!r}"
