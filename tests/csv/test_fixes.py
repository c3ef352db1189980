"""Each fix that a message suggests works when it is pasted into the call."""

import ast
import gzip
import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pytest

from feedline.csv import CsvError, _inference, make_csv_dataset, read_csv
from feedline.schema import ClassLabel, Timestamp


def suggestions(message):
    """Return the keyword arguments that follow each "pass" or "or" of a message."""
    found = []
    for match in re.finditer(r"\b(?:[Pp]ass|or) (?=\w+=[^ ,.;])", message):
        rest = message[match.end() :]
        for end in reversed(
            [m.start() for m in re.finditer(r"[.;](?= |$)| (or|with|to|\()", rest)]
        ):
            with suppress(SyntaxError):
                call = ast.parse(f"dict({rest[:end]})", mode="eval")
                if " or " not in rest[:end]:
                    found.append(eval(compile(call, "", "eval"), {"Timestamp": Timestamp}))
                    break
    return found


def attempt(reader, paths, options):
    """Return the columns, and the message of the error or the first warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            columns = reader(paths, **options)
        except CsvError as error:
            return None, str(error)
    notes = [str(each.message) for each in caught if not str(each.message).startswith("skipped")]
    return columns, notes[0] if notes else ""


def as_arrays(paths, **options):
    return read_csv(paths, **options).to_arrays()


def pasted(paths, options, reader=as_arrays):
    """Return what each suggestion gives. None may raise or warn."""
    message = attempt(reader, paths, options)[1]
    results = []
    for fix in suggestions(message):
        columns, complaint = attempt(reader, paths, options | fix)
        assert not complaint, f"{message}\nwith {fix}: {complaint}"
        results.append(columns)
    assert results, f"no fix in {message!r}"
    return results


def column(*cells):
    return "k,v\n" + "".join(f'1,"{cell}"\n' for cell in cells)


def declared(kind):
    return {"types": {"v": kind}}


CASES = [
    ("a,b;c\nx,y;z\n", {}, 2),
    ("2019,2020\n1,2\n", {}, 2),
    ("x,y\n1,2\n", {"names": ["a", "b"], "types": str}, 2),
    ("Population,\nname,2019\nbob,3\nal,4\n", {"types": str}, 2),
    ("My report\nname\tcity\n" + "bob\trome\nal\toslo\n" * 5, {}, 1),
    ("sep=;\nReport;final\ncity;size;note\nBonn;x;y\nOslo;x;y\n", {}, 1),
    ("a,b\n1,2,3\n4,5,6\n", {}, 2),
    ("a,b\n1,2\n3\n4,5\n", {}, 1),
    ("v\n1\n2\n1,5\n", {}, 2),
    ('a,b\n1,"x"y\n', {}, 1),
    ('a,b\n1,"x\n2,y\n', {}, 1),
    ('a,b\n1,"x\n2,"y\n', {"on_error": "skip"}, 1),
    ('a\tb\nx\t"y\nz\tw"\n', {}, 2),
    ('a\tb\nx\t"y"\nz\tw\n', {}, 2),
    ("a;b\n1;1.234\n2;17\n", {}, 2),
    ("a;b\n1;1.234\n2;17\n", {"types": float}, 2),
    ("k\tv\nx\t1,20\ny\t1,2\n", {}, 2),
    ("Größe,b\n1,2\n".encode("cp1252"), {}, 1),
    (column("é").encode("cp1252"), {}, 1),
    (column("é").encode("cp1252"), declared(str), 2),
    *[(column("a").encode(f"utf-{kind}"), {}, 1) for kind in ("16-le", "16-be", "32-le", "32-be")],
    (column(1, 2, 3, 4, "?", "-", "none given"), {}, 2),
    (column(1, 2, 3, "?", "-"), {"na_values": ["-"]}, 2),
    (column(1, 2, "x" * 50), {}, 1),
    (column(*range(20), *"abcdefg"), {}, 1),
    (column(2**64, 1), {}, 1),
    (column("$3", "$4"), {}, 1),
    (column("1,234", "12,500"), {}, 2),
    (column("1,234", "1,234,567"), {}, 1),
    (column("1,234", "12,5"), {}, 1),
    (column("1 234,5", "12 500", "-", "7"), {}, 1),
    (column("1'234.5", "3"), {}, 1),
    (column("1.234.567", "12.500"), {}, 1),
    (column("1,234", "5"), declared(int), 1),
    (column("1,5", "5"), declared(float), 1),
    (column(1, "?", "-"), declared(int), 2),
    (column(1, "?"), declared(float), 2),
    (column("yes", "maybe"), declared(bool), 2),
    (column(1, 1.5), declared(int), 1),
    (column(1, 300, 2.5), declared(np.int8), 1),
    (column(2**63), declared(int), 1),
    (column(2**70), declared(int), 1),
    (column(-1), declared(np.uint8), 1),
    (column("1e50"), declared(np.float32), 1),
    (column("1e999"), declared(float), 1),
    (column(1, ""), declared(int), 2),
    (column(1, ""), declared(np.uint8), 2),
    (column("true", ""), declared(bool), 2),
    (column("yes", ""), declared(bool), 1),
    (column("cat", ""), declared(ClassLabel(["cat"])), 1),
    (column("03/04/2024", "05/06/2024"), {}, 2),
    (column("24/09/2024", "unknown", "0/0/0000"), {}, 1),
    (column("1/2/2020", "13/13/2020 10:00"), {}, 1),
    (column("2024-01-01", "2024-01-02", "2023-02-29"), {}, 2),
    (column("2021-03-04T05:00", "2021-03-04T05:00+02:00"), {}, 1),
    (column("2021-03-04T05:00", "2021-03-04T05:00:00.000000001Z"), {}, 1),
    (column("2021-03-04T05:00:00.5"), declared(Timestamp(unit="s")), 1),
    (column("2021-03-04"), declared(Timestamp("%d.%m.%Y")), 1),
    (column("03/04/2024", "09/24/2024"), declared(Timestamp("%d/%m/%Y")), 1),
    (column("2021-03-04", "soon"), declared(Timestamp()), 2),
    (column(20240331), declared(Timestamp()), 1),
    (column(1700000000123), declared(Timestamp()), 1),
]


@pytest.mark.parametrize(("text", "options", "count"), CASES)
def test_each_suggestion_works(write, text, options, count):
    assert len(pasted(write(text), options)) == count


@pytest.mark.parametrize("late", ["4.6", "007", "x", "", str(2**63), "1,5"])
def test_a_misfit_after_the_sample(write, monkeypatch, chunks_of, late):
    monkeypatch.setattr(_inference, "SAMPLED_STREAM_BYTES", 100)
    chunks_of(64)
    assert pasted(write(gzip.compress(column(*[4] * 500, late).encode())), {})


def test_a_column_that_some_files_lack(write):
    filled, narrowed = pasted([write("a,b\n1,2\n"), write("a,c\n3,4\n")], {})
    assert (list(filled), list(narrowed)) == (["a", "b", "c"], ["a"])


TIMES = [datetime(2006, 3, 4, 15, 7), datetime(2007, 5, 6, 9, 30), datetime(2006, 9, 24, 0, 5)]


@pytest.mark.parametrize("options", [{}, declared(Timestamp())])
@pytest.mark.parametrize("time", ["", " %H:%M", " %H:%M:%S.%f", ", %I:%M:%S %p", " %H:%M %z"])
@pytest.mark.parametrize(
    "date",
    [
        "%m/%d/%Y",
        "%d/%m/%Y",
        "%d.%m.%Y",
        "%Y/%m/%d",
        "%m-%d-%y",
        "%d-%b-%Y",
        "%B %d, %Y",
        "%b %d %y",
    ],
)
def test_the_suggested_date_format_gives_the_dates(write, date, time, options):
    cells = [moment.replace(tzinfo=UTC).strftime(date + time) for moment in TIMES]
    (columns,) = pasted(write(column(*cells, "", "?")), options)
    expected = np.array([*TIMES, None, None], "M8[m]" if time else "M8[D]")
    np.testing.assert_array_equal(columns["v"], expected)


def test_the_order_of_dates_is_judged_past_the_first_rows(write):
    (columns,) = pasted(write(column(*["1/2/2020"] * 20_000, "1/13/2020")), {})
    assert columns["v"][0] == np.datetime64("2020-01-02")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("v\n" + "1\n" * 200 + "1.5\n", {}),
        ("a,b\n1,2\n3\n", {}),
        ('a,b\n1,"x"y\n', {}),
        ('a,b\n1,"x\n', {}),
        ("a,b\n1,2\n,3\n", {"column_defaults": [np.int32, np.int32]}),
        ("a,b\n1,2\nx,3\n", {"column_defaults": [0, 0]}),
    ],
)
def test_make_csv_dataset_suggests_its_own_options(write, text, options):
    def batches(path, **given):
        return list(make_csv_dataset(path, 10, num_epochs=1, **given))

    assert pasted(write(text), options, batches)
