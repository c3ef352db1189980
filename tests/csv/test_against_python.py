"""Generated files read as Python's `csv`, `float` and `int` read them, on every set of kernels."""

import csv
import gzip
import io
import random
import struct
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest

from feedline.csv import read_csv
from feedline.samplers import Permutation
from feedline.schema import Hashed, Timestamp

pytestmark = pytest.mark.usefixtures("kernels")

PIECES = ["a", "bc", "7", " ", '"', '""', ",", ";", "\t", "\n", "\r\n", "\r", "é", "😀", "x" * 70]


def random_table(rng):
    delimiter, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    width = rng.randint(2, 6)

    def cell():
        text = "".join(rng.choices(PIECES, k=rng.choice([0, 1, 1, 2, 5])))
        plain = not text.startswith('"') and not set(text) & {delimiter, "\r", "\n"}
        return text if plain and rng.random() < 0.7 else '"' + text.replace('"', '""') + '"'

    lines = [delimiter.join(f"c{i}" for i in range(width))]
    for number in range(rng.randint(0, 40)):
        cells = [cell() for _ in range(width)]
        cells[rng.randrange(width)] = f"r{number}"
        lines += [delimiter.join(cells)] + [""] * (rng.random() < 0.1)
    return end.join(lines) + end * rng.randint(0, 2), delimiter


@pytest.mark.parametrize("seed", range(40))
def test_cells(seed, write, chunks_of):
    rng = random.Random(seed)
    text, delimiter = random_table(rng)
    names, *rows = filter(None, csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
    options = {"types": str, "delimiter": delimiter, "header": True, "skip_rows": 0, "threads": 2}

    def cells(ds):
        return [[row[name] for name in names] for row in ds]

    chunks_of(rng.choice([1, 2, 3, 7, 64, 1000]))
    path = write(text)
    assert cells(read_csv(path, **options)) == rows
    assert cells(read_csv(write(gzip.compress(text.encode())), **options)) == rows
    assert cells(read_csv(path, **options).shuffle()) == [rows[i] for i in Permutation(len(rows))]
    hashed = read_csv(path, **options | {"types": Hashed(1 << 40)})
    assert cells(hashed) == [list(map(Hashed(1 << 40).encode_example, row)) for row in rows]


def random_number(rng):
    digits = "".join(rng.choices("0123456789", k=rng.choice([*range(1, 22), 40, 400])))
    point = rng.randint(0, min(len(digits), 25))
    text = f"{digits[:point]}.{digits[point:]}" if rng.random() < 0.9 else digits[:25]
    exponent = f"{rng.choice('eE')}{rng.randint(-70, 12):+}" * (rng.random() < 0.2)
    return rng.choice(["", "", "-", "+"]) + text + exponent


def near_a_tie(rng):
    """A decimal at or next to the midpoint of two float32 values, where two roundings go wrong."""
    low = np.float32(rng.uniform(1, 10) * 10.0 ** rng.randint(-6, 12))
    with localcontext(prec=rng.choice([12, 14, 15, 17, 20, 80])):
        middle = Decimal((float(low) + float(np.nextafter(low, np.inf))) / 2) + 0
        return f"{rng.choice([middle, middle.next_plus(), middle.next_minus()]):f}"


def nearest_float32(text):
    guess = np.float32(float(text))
    around = [
        guess,
        np.nextafter(guess, np.float32("inf")),
        np.nextafter(guess, np.float32("-inf")),
    ]
    exact = Fraction(Decimal(text))
    return min(around, key=lambda x: (abs(Fraction(float(x)) - exact), x.view(np.uint32) & 1))


@pytest.mark.parametrize("seed", range(2))
def test_floats_are_correctly_rounded(seed, write):
    rng = random.Random(seed)
    texts = [random_number(rng) for _ in range(4000)] + [near_a_tie(rng) for _ in range(2000)]
    texts += ["-0", "-0.0", "1e-45", "7e-46", "1.17549435e-38", "16777217", "9007199254740993"]
    path = write("a,b\n" + "".join(f"{text},{text}\n" for text in texts))
    doubles, floats = np.array([float(t) for t in texts]), np.array([*map(nearest_float32, texts)])
    columns = read_csv(path, types={"a": np.float64, "b": np.float32}).to_arrays()
    assert columns["a"].tobytes() == doubles.tobytes()
    assert columns["b"].tobytes() == floats.tobytes()
    matrix = read_csv(path, types=np.float32).stack("x", ["a", "b"]).to_arrays()["x"]
    assert matrix.tobytes() == floats.repeat(2).tobytes()


def digits_of_every_length():
    """The kernels take 16 bytes at a time, and their arithmetic is tightest at nines and zeros."""
    rng = random.Random(0)
    for size in range(1, 35):
        yield from ("9" * size, "0" * size, "1".ljust(size, "0"), "1".rjust(size, "0"))
        yield from ("".join(rng.choices("0123456789", k=size)) for _ in range(3))


@pytest.mark.parametrize(("mark", "exponent"), [(".", ""), (",", ""), (".", "e-07"), (",", "E+12")])
def test_the_decimal_mark_in_every_place(mark, exponent, write):
    texts = [
        f"{sign}{digits[:place]}.{digits[place:]}{exponent}"
        for digits in digits_of_every_length()
        for place in range(len(digits) + 1)
        for sign in ("", "-")
    ]
    path = write("a|b\n" + "".join(f"{text}|{text}\n" for text in texts).replace(".", mark))
    found = read_csv(path, types=float, decimal=mark, header=True).to_arrays()
    assert found["a"].tobytes() == found["b"].tobytes() == np.array([*map(float, texts)]).tobytes()


@pytest.mark.parametrize("form", ["{:.18e}", "{:.6E}", "{:.0e}", "{!r}"])
def test_columns_with_exponents(form, write):
    rng = random.Random(0)
    texts = [form.format(rng.uniform(-3, 3) * 10.0 ** rng.randint(-50, 38)) for _ in range(1000)]
    texts += [f"{float(near_a_tie(rng)):.16e}" for _ in range(200)]
    path = write("v\n" + "\n".join(texts))
    assert read_csv(path).to_arrays()["v"].tolist() == list(map(float, texts))
    floats = read_csv(path, types=np.float32).to_arrays()["v"]
    assert floats.tobytes() == np.array([*map(nearest_float32, texts)]).tobytes()
    for bad in ("3.5e+38", "1.5e+0x", "1.5e*01", "1.5.5e+01", "1-5e+01", "e+01", "-.e+01"):
        with pytest.raises(ValueError, match="line 52"):
            read_csv(write("\n".join(["v", *texts[:50], bad])), types=np.float32).to_arrays()


def test_integers_of_every_length(write):
    texts = [sign + digits for digits in digits_of_every_length() for sign in ("", "-", "+")]
    texts = [text for text in texts if abs(int(text)) < 2**63]
    found = read_csv(write("v\n" + "\n".join(texts)), types=int, header=True).to_arrays()
    assert found["v"].tolist() == list(map(int, texts))


def test_every_double_survives_its_repr(write):
    rng = random.Random(0)
    values = [v for (v,) in struct.iter_unpack("d", rng.randbytes(8 * 5000)) if v == v]
    values += [5e-324, 1.7976931348623157e308, 2.2250738585072011e-308, float("inf"), float("-inf")]
    path = write("v\n" + "\n".join(map(repr, values)))
    assert read_csv(path).to_arrays()["v"].tolist() == values


@pytest.mark.parametrize(
    "dtype", [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
)
def test_integers_up_to_their_limits_and_no_further(dtype, write):
    rng, limits = random.Random(0), np.iinfo(dtype)
    values = [rng.randint(limits.min, limits.max) >> rng.randrange(limits.bits) for _ in range(999)]
    values += [limits.min, limits.max]
    path = write("v\n" + "\n".join(map(str, values)))
    assert read_csv(path, types=dtype).to_arrays()["v"].tolist() == values
    for outside in (limits.min - 1, limits.max + 1, 10**30):
        with pytest.raises(ValueError, match=f"line 3.*{outside}.*does not fit"):
            read_csv(write(f"v\n1\n{outside}\n"), types=dtype).to_arrays()


def test_only_what_python_calls_a_number_is_one(write):
    rng = random.Random(0)
    texts = ["".join(rng.choices("0123456789..--+e x/:", k=rng.randint(1, 6))) for _ in range(3000)]
    expected = {}
    for number, text in enumerate(texts):
        try:
            expected[number] = float(text.strip() or "nan")
        except ValueError:
            continue
    expected = {number: value for number, value in expected.items() if abs(value) != np.inf}
    path = write("i,v\n" + "".join(f"{number},{text}\n" for number, text in enumerate(texts)))
    with pytest.warns(UserWarning, match="skipped"):
        found = read_csv(path, types={"i": int, "v": float}, on_error="skip").to_arrays()
    assert found["i"].tolist() == list(expected)
    np.testing.assert_array_equal(found["v"], list(expected.values()))


def test_utf8_is_checked_as_python_checks_it(write):
    rng = random.Random(0)
    edges = b"a\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5\xff"
    cells = [bytes(rng.choices(edges, k=rng.randint(1, 4))) for _ in range(20_000)]
    path = write(b"i,v\n" + b"".join(b"1,%b\n" % cell for cell in cells))
    with pytest.warns(UserWarning, match="skipped"):
        found = read_csv(path, types={"i": int, "v": str}, on_error="skip").to_arrays()["v"]
    assert found.tolist() == [c.decode() for c in cells if c.decode(errors="ignore").encode() == c]


def test_iso_timestamps(write):
    rng = random.Random(0)
    moments = [
        (datetime(1600, 1, 1, tzinfo=UTC) + timedelta(microseconds=rng.randrange(2 * 10**16)))
        .astimezone(timezone(timedelta(minutes=rng.randint(-48, 48) * 15)))
        for _ in range(2000)
    ]  # fmt: skip
    path = write("t\n" + "\n".join(moment.isoformat(rng.choice("T ")) for moment in moments))
    expected = [moment.astimezone(UTC).replace(tzinfo=None) for moment in moments]
    assert read_csv(path).to_arrays()["t"].tolist() == expected


def test_only_what_python_calls_a_time_is_one(write):
    good = "2024-02-29T23:59:59"
    changed = [good[:i] + c + good[i + 1 :] for i in range(len(good)) for c in "01369/;a"]
    expected = []
    for text in changed:
        with suppress(ValueError):
            expected.append(datetime.strptime(text, "%Y-%m-%dT%H:%M:%S"))
    path = write("t\n" + "\n".join(changed))
    with pytest.warns(UserWarning, match="skipped"):
        ds = read_csv(path, types=Timestamp(), header=True, delimiter=",", on_error="skip")
        assert ds.to_arrays()["t"].tolist() == expected
