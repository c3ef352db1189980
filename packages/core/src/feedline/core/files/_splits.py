"""Which split each file of a folder belongs to, by the names that Hugging Face uses."""

import re
from collections.abc import Iterable
from typing import TypeAlias

from feedline.core.files._names import SHARD_NUMBER, is_partition
from feedline.core.files._trees import Entry
from feedline.schema import DataError
from feedline.schema.errors import listing

SPLIT_WORD = re.compile(
    r"(?<![a-z])(dev|eval(uation)?|test(ing)?|train(ing)?|val(id(ation)?)?)(?![a-z])", re.IGNORECASE
)
_SPELLINGS = {
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "testing": "test",
    "evaluation": "eval",
}
# These stand in for each other only where the folder lacks the one that is asked for.
_STAND_INS = {"validation": "dev", "dev": "validation", "test": "eval", "eval": "test"}
_HUB_SHARD = re.compile(r"data/(\w+(\.\w+)*)-\d{5}-of-\d{5}[^/]*")

Splits: TypeAlias = dict[str, list[Entry]]


def splits_of(files: list[Entry], by_folder: bool) -> Splits:
    """Return the files of each split. Those of no split are left out.

    `by_folder`, each top folder is a split whatever its name, as in a saved `DatasetDict`.
    """
    if by_folder:
        return _grouped(files, (file.folders[0] if file.folders else None for file in files))
    shards = [_HUB_SHARD.fullmatch(file.relative) for file in files]
    if all(shards):  # The whole name counts here, so `train_sft` and `train_gen` stay apart.
        return _grouped(files, (shard and _SPELLINGS.get(shard[1], shard[1]) for shard in shards))
    by_name = [_split_in(file.name) for file in files]
    by_path = [
        _split_in(*(name for name in file.folders if not is_partition(name))) or own
        for file, own in zip(files, by_name, strict=True)
    ]
    # In `eval_suite/train.csv` and `eval_suite/test.csv`, the folder's word is no split.
    splits, other = _grouped(files, by_path), _grouped(files, by_name)
    if len(splits) < 2 <= len(other):
        splits = other
    if splits:  # Beside `train-00000-of-00001`, `unsupervised-00000-of-00001` is a split too.
        rest = [file for file, split in zip(files, by_path, strict=True) if split is None]
        splits |= _grouped(rest, map(_shard_prefix, rest))
    return splits


def refuse_several_splits(splits: Splits, place: str) -> None:
    if len(splits) > 1:
        raise DataError(
            f"{place} has the splits {listing(sorted(splits))}. Choose one, as in read(path, "
            f"split={'train' if 'train' in splits else min(splits)!r}), or name the files with "
            "a pattern to read them together."
        )


def files_of_split(splits: Splits, split: str, place: str, files: list[Entry]) -> list[Entry]:
    """Return the files of one of the `splits`, or else those of `files` that have its name."""
    name = _usual_spelling(split)
    for candidate in (split, name, _STAND_INS.get(name)):
        if candidate in splits:
            return splits[candidate]
    # Any other name is looked for as a whole word: `holdout.csv`, `test_hard/`, `fold=3/`.
    word = re.compile(rf"(?<![a-z0-9]){re.escape(split)}(?![a-z0-9])", re.IGNORECASE)
    if chosen := [file for file in files if word.search(file.relative.partition(".")[0])]:
        return chosen
    known = f"Its splits are {listing(sorted(splits))}" if splits else "No name in it shows a split"
    raise DataError(f"{place} has no split {split!r}. {known}.")


def _split_in(*names: str) -> str | None:
    found = next(filter(None, map(SPLIT_WORD.search, names)), None)
    return None if found is None else _usual_spelling(found[0])


def _usual_spelling(word: str) -> str:
    return _SPELLINGS.get(word.lower(), word.lower())


def _shard_prefix(file: Entry) -> str | None:
    number = SHARD_NUMBER.search(file.name)
    return None if number is None else file.name[: number.start()]


def _grouped(files: list[Entry], names: Iterable[str | None]) -> Splits:
    groups: Splits = {}
    for file, name in zip(files, names, strict=True):
        if name is not None:
            groups.setdefault(name, []).append(file)
    return groups
