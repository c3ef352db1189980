"""ImageNet 2012, from the archives that the user fetched. They are read in place."""

# ruff: noqa: RUF012

import io
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from feedline.catalog import DatasetBuilder, Manual
from feedline.catalog._archives import StrictMember, archive_errors
from feedline.schema import ClassLabel, DataError, Image, Text

_INSTRUCTIONS = "Register at https://image-net.org/download-images and fetch them from ILSVRC 2012."
_META, _TRUTH = "meta.mat", "ILSVRC2012_validation_ground_truth.txt"


class Imagenet2012(DatasetBuilder):
    version = "5.1.0"
    description = "Photographs of 1,000 classes of things, from the ILSVRC 2012 challenge."
    homepage = "https://image-net.org/"
    citation = (
        "Olga Russakovsky and others: ImageNet Large Scale Visual Recognition Challenge, 2015"
    )
    schema = {"file_name": Text(), "image": Image(), "label": ClassLabel(num_classes=1000)}
    supervised_keys = ("image", "label")
    splits = {"train": 1_281_167, "validation": 50_000, "test": 100_000}
    splits_on_demand = True
    sources = {
        "train": Manual(
            "ILSVRC2012_img_train.tar",
            "b08200a27a8e34218a0e58fde36b0fe8f73bc377f4acea2d91602057c3ca45bb",
            instructions=_INSTRUCTIONS,
        ),
        "validation": Manual(
            "ILSVRC2012_img_val.tar",
            "c7e06a6c0baccf06d8dbeb6577d71efff84673a5dbdd50633ab44f8ea0456ae0",
            instructions=_INSTRUCTIONS,
        ),
        "test": Manual("ILSVRC2012_img_test.tar", instructions=_INSTRUCTIONS),
        "devkit": Manual(
            "ILSVRC2012_devkit_t12.tar.gz",
            "b59243268c0d266621fd587d2018f69e906fb22875aca0e295b48cafaa927953",
            instructions=_INSTRUCTIONS,
        ),
    }

    def needs(self, split: str) -> list[str]:
        return [split] if split == "train" else [split, "devkit"]

    def complete_schema(self, files: Mapping[str, Path]) -> dict[str, Any]:
        """A class's id is the rank of its WordNet id."""
        if "devkit" in files:
            names = list(_wordnet_ids(files["devkit"]).values())
        else:
            with _opened(files["train"]) as tar:
                names = [_name(member).removesuffix(".tar") for member in _members(tar, ".tar")]
        return {**self.schema, "label": ClassLabel(sorted(names))}

    def generate(self, split: str, files: Mapping[str, Path]) -> Iterator[dict[str, Any]]:
        with _opened(files[split]) as tar, files[split].open("rb") as raw:
            entries: list[tuple[str, Any, int, int]]
            if split == "train":
                entries = _training_entries(tar)
            else:
                members = _members(tar, ".jpeg")
                labels = _validation_labels(files["devkit"], members) if split != "test" else {}
                entries = [
                    (_name(m), labels.get(m.name, -1), m.offset_data, m.size) for m in members
                ]
            for name, label, start, size in entries:
                raw.seek(start)
                yield {"file_name": name, "image": raw.read(size), "label": label}


def _training_entries(tar: tarfile.TarFile) -> list[tuple[str, Any, int, int]]:
    """Each class is spread evenly, so that a slice such as `train[:10%]` has all of them."""
    entries = []
    for outer in _members(tar, ".tar"):
        label = _name(outer).removesuffix(".tar")
        with tarfile.open(fileobj=tar.extractfile(outer), mode="r:", tarinfo=StrictMember) as inner:
            members = _members(inner, ".jpeg")
        entries += [
            ((i + 0.5) / len(members), (_name(m), label, outer.offset_data + m.offset_data, m.size))
            for i, m in enumerate(members)
        ]
    return [entry for _, entry in sorted(entries)]


def _validation_labels(devkit: Path, members: list[tarfile.TarInfo]) -> dict[str, str]:
    """Line n of the ground truth is about the file with the number n, in the kit's own ids."""
    names, truth = _wordnet_ids(devkit), _devkit_file(devkit, _TRUTH).split()
    by_number = {number: names.get(int(line)) for number, line in enumerate(truth, 1)}
    labels = {}
    for member in members:
        number = PurePosixPath(member.name).stem.rpartition("_")[2]
        label = by_number.get(int(number)) if number.isdecimal() else None
        if not label:
            raise DataError(f"{devkit} has no label for {member.name}")
        labels[member.name] = label
    return labels


def _wordnet_ids(devkit: Path) -> dict[int, str]:
    """The classes by their number in the kit, which also lists the groups above them."""
    try:
        from scipy.io import loadmat
    except ImportError as error:
        raise ImportError("reading ImageNet's labels needs SciPy: pip install scipy") from error
    synsets = loadmat(io.BytesIO(_devkit_file(devkit, _META)), squeeze_me=True)["synsets"].ravel()
    return {int(s["ILSVRC2012_ID"]): str(s["WNID"]) for s in synsets if not s["num_children"]}


def _devkit_file(devkit: Path, name: str) -> bytes:
    with archive_errors(devkit), tarfile.open(devkit) as tar:
        for member in tar:
            if _name(member) == name and member.isfile() and (file := tar.extractfile(member)):
                return file.read()
    raise DataError(f"{devkit} has no {name}")


@contextmanager
def _opened(path: Path) -> Iterator[tarfile.TarFile]:
    with archive_errors(path), tarfile.open(path, "r:", tarinfo=StrictMember) as tar:
        yield tar


def _members(tar: tarfile.TarFile, suffix: str) -> list[tarfile.TarInfo]:
    named = (m for m in tar if m.name.lower().endswith(suffix) and not _name(m).startswith("."))
    return sorted(filter(tarfile.TarInfo.isfile, named), key=_name)


def _name(member: tarfile.TarInfo) -> str:
    return member.name.rpartition("/")[2]
