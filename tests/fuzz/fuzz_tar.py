"""Tar: whole and piecewise scans agree, and each file that is read is the one tarfile reads."""

import io
import tarfile

import numpy as np
from fuzzing import attempt, exactly

from feedline.parse.tar import SampleScanner, list_sample, read_samples
from feedline.schema import DataError

BLOCK = 512


def archive(format, names):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=format) as tar:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = 3 * (name == names[0])
            tar.addfile(member, io.BytesIO(b"123"))
    return buffer.getvalue().rstrip(b"\0")


SEEDS = [
    archive(tarfile.USTAR_FORMAT, ["a.cls", "a.TXT", "d" * 120 + "/b.cls"]),
    archive(tarfile.GNU_FORMAT, ["a" * 120 + ".cls", "._a.cls"]),
    archive(tarfile.PAX_FORMAT, ["é.cls", "__x__/a.b"]),
]


def mended(data):
    """Whole blocks with valid checksums and an end mark, which the fuzzer would rarely find."""
    blocks = [data[at : at + BLOCK].ljust(BLOCK, b"\0") for at in range(0, len(data), BLOCK)]
    for number, block in enumerate(blocks):
        if block[257:262] == b"ustar":
            total = sum(block[:148] + b" " * 8 + block[156:])
            blocks[number] = block[:148] + b"%06o\0 " % total + block[156:]
    return b"".join(blocks) + bytes(4 * BLOCK)


def scanned_in_pieces(data, size):
    scanner, starts, offset = SampleScanner(), [], 0
    for stop in [*range(size, len(data), size), len(data)]:
        own, end = scanner.scan(exactly(data[offset:stop]), stop == len(data))
        starts += (own + offset).tolist()
        offset += end
    return starts


def files_by_tarfile(data):
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:", ignore_zeros=True) as tar:
        return {member.offset: tar.extractfile(member).read() for member in tar if member.isreg()}


def check(data):
    attempt(DataError, scanned_in_pieces, data, 1 << 30)
    data = mended(data)
    starts = attempt(DataError, scanned_in_pieces, data, len(data))
    assert starts == attempt(DataError, scanned_in_pieces, data, 700)
    if not starts:
        return
    stops = [*starts[1:], len(data)]
    samples = [list_sample(exactly(data[a:b])) for a, b in zip(starts, stops, strict=True)]
    forms = {name: "bytes" for _, fields in samples for name in fields}
    which = np.zeros(len(starts), np.int64)
    keys, found, has_others = read_samples(
        [exactly(data)], which, np.array(starts), np.array(stops), forms
    )
    assert keys[0].tobytes() == b"".join(key for key, _ in samples) and not has_others
    for name, contents in found.items():
        assert contents.data.tolist() == [fields[name] for _, fields in samples if name in fields]
    theirs = attempt(Exception, files_by_tarfile, data) or {}
    for start, (_, fields) in zip(starts, samples, strict=True):
        assert start not in theirs or theirs[start] == next(iter(fields.values()))
