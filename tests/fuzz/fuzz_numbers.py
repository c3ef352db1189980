"""Numbers, one to a line, against `float` and exact fractions; and doubles written as text."""

import re
from decimal import Decimal
from fractions import Fraction
from functools import cache

import numpy as np
from fuzzing import attempt, exactly, on_all_kernels

from feedline import encoders, parse
from feedline.schema import Tensor

DTYPES = [np.dtype(code) for code in ("f8", "f4", "i8", "u8", "f8", "f4", "i4", "u1")]
NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)|nan", re.I | re.A)
SEEDS = [
    b"\0000\n-0.0\n1.5\n 12 \n1e308\n4.9e-324\n0.30000000000000004\n-inf\nnan",
    b"\4.5e+3\n9007199254740993\n-12345.678901234567\n0.000012345678901234567",
    b"\0011.00000005960464477539\n16777217\n3.4028235e38\n7e-46\n1.17549435e-38",
    b"\0029223372036854775807\n-9223372036854775808\n3.0\n12e2\n1500e-2\n+7",
    b"\00318446744073709551615\n1844674407370955161.5e1\n-0\n00000000000000000000001",
    b"\x20-1.25,1234567890.1234567\r\n7, 1e-3\r\n",
    b"\x08-1,25\n1234567890123,4567\n" + "−3,5".encode(),
    b"\x17255\n256\n1,234\n12,34,567.0",
]


@cache
def parser(dtype, dialect):
    reading = parse.Reading(Tensor((), dtype), usual_gaps=False, required=True)
    return parse.RowParser(parse.Layout(dialect, 1, 1), {"v": parse.Field(0, reading)})


def read(text, dtype, dialect):
    starts, end = parse.find_rows(text, dialect, 0, len(text))
    rows = parse.Rows([text], starts, np.append(starts, end)[1:])
    block, faults = parser(dtype, dialect).parse(rows, all_faults=True)
    bad = {fault.row for fault in faults}
    return [None if row in bad else value for row, value in enumerate(block["v"].tolist())]


def nearest_float32(cell):
    with np.errstate(all="ignore"):
        guess = np.float32(float(cell))
        around = [guess, *np.nextafter(guess, np.float32(["inf", "-inf"]))]

    def distance(x):  # rounding takes infinity for 2**128
        return abs(Fraction(float(np.clip(float(x), -(2.0**128), 2.0**128))) - exact)

    exact = Fraction(Decimal(cell))
    return float(min(around, key=lambda x: (distance(x), x.view(np.uint32) & 1)))


def expected(cell, dtype):
    if not NUMBER.fullmatch(cell):
        return None
    value = float(cell)
    if cell[-1].isalpha():
        return value if dtype.kind == "f" else None
    if dtype.kind == "f":
        if dtype.itemsize == 4 and 0 < abs(value) < np.inf:
            value = nearest_float32(cell)
        return None if np.isinf(value) else value
    if value == 0 or abs(value) > 1e20:
        return None if re.match(r"[^eE]*[1-9]", cell) else 0
    exact, limits = Fraction(Decimal(cell)), np.iinfo(dtype)
    return int(exact) if exact.denominator == 1 and limits.min <= exact <= limits.max else None


def check(data):
    options, text = sum(data[:1]), data[1:].replace(b";", b"")
    dtype, (decimal, other) = DTYPES[options % 8], ",." if options & 8 else ".,"
    thousands = other if options & 16 else ""
    dialect = parse.Dialect(";", False, decimal, thousands, keep_blank_lines=True)
    values = on_all_kernels(read, exactly(text), dtype, dialect)
    for line, value in zip(text.splitlines(), values, strict=True):
        cell = re.sub(r"^−(?=[0-9])", "-", line.decode(errors="replace").strip(" \t"))
        if value is not None:
            cell = cell.replace(thousands, "")
        wanted = expected(cell.translate(str.maketrans(decimal + other, ".,")), dtype)
        # Integers of twenty digits may be refused if they have a mark or an exponent.
        excused = value is None and dtype == np.uint64 and (wanted or 0) >= 10**19
        assert repr(value) == repr(wanted) or (excused and not cell.isdigit()), line

    if options & 32 and len(text) > 32:  # enough copies to reach a second tile
        text *= 9000 // len(text)
    numbers = attempt(encoders.errors.ClientError, encoders.csv_to_numpy, exactly(text))
    if numbers is not None and numbers.dtype == np.float64 and text.isascii() and b'"' not in text:
        cells = re.split(r"[\r\n,]", text.decode())
        assert repr(numbers.ravel().tolist()) == repr([float(c) for c in cells if c.strip()])

    raw = np.frombuffer(data[: min(len(data) // 8, 8) * 8], dtype)
    if len(raw):
        assert encoders.array_to_csv(raw).split() == list(map(str, raw))
