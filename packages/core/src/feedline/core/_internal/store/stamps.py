"""The files that strings in code may name."""

import os
from glob import glob

from feedline.core.files._versions import FileVersion

Stamps = dict[str, list[int]]
"""The versions of files, by their absolute paths."""


def file_stamps(texts: set[str], with_folders: bool, ignored: str) -> Stamps:
    """Return the stamps of the files that `texts` name, except within the folder `ignored`.

    `with_folders`, they may also be patterns, or name folders.
    """
    paths = set()
    for text in texts:
        # A lone "/" or "." is punctuation, not the folder of that name.
        if "\0" in text or not text.strip("./*"):
            continue
        if os.path.isfile(text):
            paths.add(text)
        elif with_folders and os.path.isdir(text):
            paths |= {os.path.join(at, name) for at, _, names in os.walk(text) for name in names}
        elif with_folders and "*" in text and "\n" not in text:
            paths.update(glob(text, recursive=True))
    stamps = {}
    for path in sorted(map(os.path.abspath, paths)):
        if os.path.isfile(path) and not path.startswith(ignored + os.sep):
            stamps[path] = list(FileVersion(path, os.stat(path)).key)
    return stamps
