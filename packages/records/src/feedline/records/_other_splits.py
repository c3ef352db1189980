"""Finding the training file that lies beside a test file, and the other way round."""

import glob
import os
import re
from collections.abc import Sequence

from feedline.core.files import SPLIT_WORD, Input

_DIGITS = re.compile(r"\d+")


def other_splits(files: Sequence[Input]) -> list[str]:
    """Return the local files whose paths differ from these only in their split and shard number.

    So `a.test.svm` leads to `a.train.svm`, and `test/part-0.svm` to all of `train/part-*.svm`.
    """
    paths = {os.path.abspath(file.name) for file in files if not file.is_remote}
    found: set[str] = set()
    for before, own, after in set(filter(None, map(_around_split, filter(os.path.isfile, paths)))):
        wanted = re.compile(re.escape(before) + "([a-zA-Z]+)" + r"\d+".join(map(re.escape, after)))
        for path in glob.glob(glob.escape(before) + "*" + "*".join(map(glob.escape, after))):
            match = wanted.fullmatch(path)
            if match and match[1] != own and SPLIT_WORD.fullmatch(match[1]):
                found.add(path)
    return sorted(filter(os.path.isfile, found - paths))


def _around_split(path: str) -> tuple[str, str, tuple[str, ...]] | None:
    """Return what precedes the split's name, that name, and the text between later numbers.

    The name is the last such word in that of the file, or else the whole name of its folder.
    """
    folder = os.path.dirname(path)
    words = list(SPLIT_WORD.finditer(path, len(folder)))
    folder_start = len(folder) - len(os.path.basename(folder))
    word = words[-1] if words else SPLIT_WORD.fullmatch(path, folder_start, len(folder))
    if word is None:
        return None
    return path[: word.start()], word[0], tuple(_DIGITS.split(path[word.end() :]))
