"""LibSVM: whole and piecewise scans agree, and values are what `float` and `int` give."""

import re

import numpy as np
from fuzzing import attempt, exactly, file_of, on_all_kernels

from feedline.core.files import find_files
from feedline.parse import Rows
from feedline.parse.libsvm import read_lines
from feedline.records._libsvm_lines import LineScanner
from feedline.schema import DataError

SEEDS = [
    b"1 1:0.5 3:-2e3\n-1\n+2.5 2:nan 9:1234567890.12345678901234567890",
    b"# a: b\r\n1,2 qid:3 0:1 # 4:4\r\n\r\n qid:-3\t7:inf 123456789:0.12345678901234567\r",
]
(FILE,) = find_files(file_of(b"", "a.libsvm"), ())  # Only its name is used.


def plainly_read(data):
    rows = []
    for line in re.split(rb"[\r\n]", data.removeprefix(b"\xef\xbb\xbf")):
        if not (words := line.partition(b"#")[0].rstrip(bytes(range(1, 33))).split()):
            continue
        labels = [] if b":" in words[0] else list(map(float, words.pop(0).split(b",")))
        qid = int(words.pop(0)[4:]) if words and words[0].startswith(b"qid:") else None
        pairs = [word.split(b":") for word in words]
        rows.append((labels, qid, [(int(index), float(value)) for index, value in pairs]))
    return rows


def rows_of(data, piece_bytes):
    scanner, rows = LineScanner(FILE), []
    for stop in [*range(piece_bytes, len(data), piece_bytes), len(data)]:
        records = scanner.scan(exactly(data[scanner.offset : stop]), stop == len(data))
        width = max(scanner.summary.highest_index + 1, 1)
        lines = read_lines(Rows(records.buffers, *records[2:]), 0, width, np.float64)
        pairs = list(zip(lines.indices.tolist(), lines.values.tolist(), strict=True))
        for row, qid in enumerate(lines.qids.tolist()):
            labels = lines.labels[slice(*lines.label_offsets[row : row + 2])].tolist()
            own = pairs[slice(*lines.indptr[row : row + 2])]
            rows.append((labels, qid if lines.has_qid[row] else None, own))
    has_zero = any(index == 0 for _, _, own in rows for index, _ in own)
    assert scanner.summary.is_zero_based == has_zero or b"zero-based" in data
    assert scanner.summary.has_commas == any(len(labels) > 1 for labels, _, _ in rows)
    assert scanner.summary.has_qid == any(qid is not None for _, qid, _ in rows)
    return rows


def check(data):
    whole = on_all_kernels(attempt, DataError, rows_of, data, len(data) + 1)
    assert repr(whole) == repr(attempt(DataError, rows_of, data, len(data) // 3 + 4))
    if whole is not None:
        assert repr(whole) == repr(plainly_read(data))
