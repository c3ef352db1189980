"""A tab-separated file is read with or without quoting, whichever alone fits it."""

import csv
import gzip
import io
import random

import pytest

from feedline.csv import CsvError, _opening, read_csv


def tsv(cells):
    return "text\tlabel\n" + "".join(f"{cell}\t{i}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize("above", [0, 10_000])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "cells",
    [
        ['"Rain" is too long', "fine"],
        ['"Never closed', "fine", "good"],
        ['"Open', 'he said "no" twice', '"Whole"'],
        ['a 9" pan', 'so "good"'],
        ['"Open', *["fine"] * 100_000],
    ],
)
def test_quotes_are_text_where_quoting_does_not_fit(read, cells, above, pack):
    cells = ["plain"] * above + cells
    assert read(pack(tsv(cells).encode())) == {"text": cells, "label": list(range(len(cells)))}


@pytest.mark.parametrize("options", [{}, {"delimiter": "\t"}])
def test_an_open_quote_in_the_first_row(read, options):
    assert read('"Well, no\t0\nyes\t1\nno, never\t0\n', **options)["column_1"][0] == '"Well, no'


@pytest.mark.parametrize("style", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
@pytest.mark.parametrize("seed", range(25))
def test_what_a_quoting_program_wrote_is_read_back(read, style, seed):
    rng = random.Random(seed)
    pieces = rng.sample(["word", "a, b", '"', '"so"', "\t", "\n", " "], 3)
    cells = ["x" + "".join(rng.choices(pieces, k=rng.randint(0, 3))) for _ in range(30)]
    text = io.StringIO()
    rows = [["text", "n", "m"], *([cell, i, i] for i, cell in enumerate(cells))]
    csv.writer(text, delimiter="\t", quoting=style).writerows(rows)
    assert read(text.getvalue())["text"] == cells


def test_a_spreadsheet_quotes_the_cells_with_commas(read):
    assert read(tsv(['"Roe, Al"', "Jo"]))["text"] == ["Roe, Al", "Jo"]
    assert read(tsv(['"Al"', '"Jo"']))["text"] == ["Al", "Jo"]


@pytest.mark.parametrize("above", [0, 10_000])
@pytest.mark.parametrize(
    "cells", [['"Come in.', "It rained.", 'Go home."'], ['"Yes."', "No."], ['"So, no"', "Oh, yes"]]
)
def test_where_both_readings_fit_it_raises(read, cells, above):
    cells = ["plain"] * above + cells
    for options in ({}, {"types": str}, {"on_error": "skip"}):
        with pytest.raises(CsvError, match=rf"line {above + 2}\b.*quoting=False.*quoting=True"):
            read(tsv(cells), **options)
    assert read(tsv(cells), quoting=False)["text"] == cells
    assert not read(tsv(cells), quoting=True)["text"][above].startswith('"')


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_rows_are_not_merged_past_the_text_that_was_looked_at(write, monkeypatch, on_error, end):
    monkeypatch.setattr(_opening, "_SHORT_QUOTE_SEARCH_BYTES", 100)
    text = tsv(["plain"] * 50 + ['"two\nlines"', '"Come in.', 'Go home."']).replace("\n", end)
    ds = read_csv(write(text), types=str, on_error=on_error)
    with pytest.raises(CsvError, match=r"line 54.*quoting=False"):
        ds.to_arrays()


def test_a_damaged_file_with_quoting_is_not_read_without(read):
    with pytest.raises(CsvError, match="line 5"):
        read(tsv(['"a"', '"b"', '"c"', '"d']))


def test_quotes_after_backslashes_are_not_taken_for_text(read):
    with pytest.raises(CsvError, match=r"line 2.*closing quote"):
        read(tsv([r'"a \"fine\" film"', "dull", "long"]))


def test_each_file_has_its_own_quoting(read, write):
    paths = [write(tsv(['"A" b'])), write(tsv(['"say ""a"""'])), write(tsv(["c"]))]
    assert read(paths)["text"] == ['"A" b', 'say "a"', "c"]


def test_one_column_of_sentences(read, write):
    assert read(write('text\n"Hi," she said.\nSo, no.\n', "t.tsv")) == {
        "text": ['"Hi," she said.', "So, no."]
    }


def test_other_delimiters_have_quoting_unless_told(read):
    assert read('a,b\n"x",1\ny,2\n')["a"] == ["x", "y"]
    assert read('a,b\n"x",1\n"y,2\n', quoting=False)["a"] == ['"x"', '"y']
    with pytest.raises(TypeError, match="quoting=False"):
        read("a,b\n", quoting=csv.QUOTE_NONE)


def test_a_saved_index_is_for_one_quoting(read, write, tmp_path):
    path = write(tsv(['"Come in.', 'Go home."']))
    for quoting, count in [(True, 1), (False, 2), (True, 1)]:
        assert len(read([path], quoting=quoting, index=tmp_path / "index")["text"]) == count
