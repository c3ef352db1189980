"""LibSVM: what is read is what `float` and `int` make of the words, whole or in pieces."""

import gzip
import re
from unittest import mock

from fuzzing import attempt, file_of

from feedline.records import _files, read_libsvm
from feedline.schema import DataError

SEEDS = [
    b"1 1:0.5 3:-2e3\n-1\n+2.5 2:nan 9:1234567890.12345678901234567890",
    b"# a: b\r\n1,2 qid:3 0:1 # 4:4\r\n\r\n qid:-3\t7:inf\r",
]


def plainly_read(data):
    rows = []
    for line in re.split(rb"[\r\n]", data.removeprefix(b"\xef\xbb\xbf")):
        if not (words := line.partition(b"#")[0].rstrip(bytes(range(33))).split()):
            continue
        labels = [] if b":" in words[0] else list(map(float, words.pop(0).split(b",")))
        qid = int(words.pop(0)[4:]) if words and words[0].startswith(b"qid:") else None
        pairs = [word.split(b":") for word in words]
        rows.append((labels, qid, [(int(index), float(value)) for index, value in pairs]))
    return rows


def rows_of(path, compression=None):
    dataset = read_libsvm(
        path, zero_based=True, multilabel=True, compression=compression, threads=1
    )
    return [
        (
            row["label"].tolist(),
            int(row["qid"]) if "qid" in row else None,
            list(zip(row["features"].indices.tolist(), row["features"].data.tolist(), strict=True)),
        )
        for row in dataset
    ]


def check(data):
    with mock.patch.object(_files, "_PIECE_BYTES", 7):
        in_pieces = attempt(DataError, rows_of, file_of(gzip.compress(data, 1), "a.libsvm.gz"))
    whole = attempt(DataError, rows_of, file_of(data, "a.libsvm"), compression="none")
    assert repr(whole) == repr(in_pieces)
    if whole is not None:
        assert repr(whole) == repr(plainly_read(data))
