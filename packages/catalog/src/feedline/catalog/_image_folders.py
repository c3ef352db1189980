"""Finding image files, and telling the folders of splits from those of classes."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from feedline.catalog.errors import DatasetNotFoundError
from feedline.catalog.folders import local_path, subfolders
from feedline.schema.errors import listing

# The last ones cannot be decoded. They are listed so that they raise, and are not left out.
SUFFIXES = (
    *(".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm"),
    *(".tif", ".tiff", ".webp", ".avif", ".heic", ".heif", ".jp2", ".jxl"),
)
_SPLIT_WORD = re.compile(
    r"(?<![a-z])(dev|eval|test(ing)?|train(ing)?|val(id(ation)?)?)(?![a-z])", re.IGNORECASE
)
_CLUTTER = ("__MACOSX", "__pycache__", "@eaDir")
OnePath = str | os.PathLike[str]


def are_splits(tops: list[str], files: list[str]) -> bool:
    """Whether the top folders are splits, and not classes.

    They are if all have names like "train"; if one with such a name holds only folders; or if
    those that hold only folders repeat the names of several subfolders.
    """
    named = {top for top in tops if _SPLIT_WORD.search(top)}
    nested = set(tops) - {name.split("/")[0] for name in files if name.count("/") == 1}
    inner = {
        tuple(name.split("/")[:2]) for name in files if name.split("/")[0] in nested and "/" in name
    }
    counts = Counter(subfolder for _, subfolder in inner).values()
    repeated = sum(count >= min(len(tops), 2) for count in counts)
    return bool(named & nested) or 0 < len(named) == len(tops) or repeated > 1


def find_images(paths: OnePath | Iterable[OnePath]) -> tuple[Path, list[str], list[str]]:
    """Return the common folder, and the image files and folders below it, relative to it."""
    given = [local_path(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if len(given) == 1 and given[0].is_dir():
        root, found = given[0], sorted(_walk(str(given[0]), "", ()))
    else:
        names = [name for path in given for name in _expand(path)]
        root = Path(os.path.commonpath([os.path.dirname(name) for name in names] or ["/"]))
        found = [os.path.relpath(name, root) for name in names]
    if not (files := [name for name in found if not name.endswith("/")]):
        raise DatasetNotFoundError(f"there is no image file in {listing(map(str, given))}")
    return root, files, [name for name in found if name.endswith("/")]


def _expand(path: Path) -> list[str]:
    if path.is_dir():
        return sorted(f"{path}/{name}" for name in _walk(str(path), "", ()) if name[-1] != "/")
    if path.exists():
        return [str(path)]
    matches = [name for name in glob.glob(str(path), recursive=True) if _is_image(name)]
    if not matches:
        raise DatasetNotFoundError(f"there is no image file at {path}")
    return sorted(matches)


def _is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def _walk(folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[str]:
    """Yield images, and folders with a final slash. Follow links, unless they lead back up."""
    if (real := os.path.realpath(folder)) in above:
        return
    for entry in list(os.scandir(folder)):
        if entry.name.startswith(".") or entry.name in _CLUTTER:
            continue
        if entry.is_dir():
            yield f"{prefix}{entry.name}/"
            yield from _walk(entry.path, f"{prefix}{entry.name}/", (*above, real))
        elif _is_image(entry.name):
            yield prefix + entry.name


def ordered_classes(root: Path, own: set[str]) -> list[str]:
    """Order the classes so that they get the ids that they have in a training folder nearby."""
    words = ("train", "training")
    names = {*words, *(_SPLIT_WORD.sub(word, root.name).lower() for word in words)}
    for sibling in subfolders(root.parent):
        if sibling.name.lower() in names and sibling != root:
            theirs = {folder.name for folder in subfolders(sibling)}.difference(_CLUTTER)
            if own & theirs:
                return sorted(theirs) + sorted(own - theirs)
    return sorted(own)
