"""Files as people save them give the values of the clean one, or a message with the cause."""

import codecs

import pytest

from feedline.csv import CsvError, CsvWarning

pytestmark = pytest.mark.filterwarnings("error::feedline.csv.CsvWarning")

CLEAN = "city,size,share\nKöln,12,0.5\nOslo,-3,1.25\nLima,7,2.0\n"
COLUMNS = {"city": ["Köln", "Oslo", "Lima"], "size": [12, -3, 7], "share": [0.5, 1.25, 2.0]}
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.mark.parametrize(
    "text",
    [
        SEMICOLONS,
        SEMICOLONS.replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", "|"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.rstrip(),
        CLEAN + "\n\n  \n",
        CLEAN + "\x1a",
        "\n\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("0.5\n", "0.5\n,,\n") + ",,\n,,\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", ",\n").replace("share,", "share"),
        CLEAN.replace(",", " , ", 2).replace("12", " 12 ").replace("0.5", "\t0.5"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.split()),
        "sep=;\r\n" + SEMICOLONS,
        "\ufeffsep=;\n" + SEMICOLONS,
        "Sales by city\n" + CLEAN,
        "Sales by city,,\n,,\n" + CLEAN,
        "# exported 2024-01-01\n# by a tool, version 2\n" + CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.replace(",", "\t").encode("utf-16-be"),
        CLEAN.encode("utf-32"),
    ],
)
def test_same_values_as_the_clean_file(read, text):
    assert read(text) == COLUMNS


def test_other_encodings_are_named(read):
    for types in (None, {"city": str}):
        with pytest.raises(CsvError, match=r"line 2, column 'city'.*encoding="):
            read(CLEAN.encode("cp1252"), types=types)
    with pytest.raises(CsvError, match="encoding="):
        read(CLEAN.encode("utf-16-le"))
    assert read(CLEAN.encode("cp1252"), encoding="cp1252") == COLUMNS


def test_a_blank_line_in_one_column_is_a_gap(read):
    assert read("v\n1\n\n3\n\n") == {"v": [1, None, 3]}


def test_one_column_of_text_is_not_split(read):
    assert read("tags\na|b\nc\nd;e\n") == {"tags": ["a|b", "c", "d;e"]}


def test_a_quote_within_a_field_is_a_plain_character(read):
    text = 'id,item\n1,9" pan\n2,lid\n3,5" nail\n'
    assert read(text)["item"] == ['9" pan', "lid", '5" nail']
    assert read(text, columns=["id"]) == {"id": [1, 2, 3]}


def test_an_ambiguous_delimiter_is_named(read):
    with pytest.raises(CsvError, match="delimiter="):
        read("a,b;c\nx,y;z\n")


def test_a_title_that_could_be_a_header_names_skip_rows(read):
    text = "Report,final\ncity,size,note\nKöln,x,y\nOslo,x,y\n"
    with pytest.raises(CsvError, match="skip_rows=1"):
        read(text)
    assert read(text, skip_rows=1)["city"] == ["Köln", "Oslo"]


def test_files_are_matched_by_name(read, write):
    paths = [
        write("h,w\n1,2\n"),
        write("w;h\r\n4;3\r\n"),
        write("H,W\n5,6"),
        write(""),
        write("h,w"),
    ]
    assert read(paths) == {"h": [1, 3, 5], "w": [2, 4, 6]}
    with pytest.raises(CsvError, match="lacks the column 'x'"):
        read([paths[0], write("h,x\n1,2\n")])


def test_a_name_matches_in_another_case_if_only_one_does(read):
    assert read("Age,b\n1,2\n", columns=["age"]) == {"age": [1]}
    assert read("Age,age\n1,2\n", columns=["age"]) == {"age": [2]}
    with pytest.raises(ValueError, match="AGE"):
        read("Age,age\n1,2\n", columns=["AGE"])


def test_duplicate_and_empty_names(read):
    assert list(read(",a,a,a_2,a\n1,2,3,4,5\n")) == ["column_1", "a", "a_3", "a_2", "a_4"]
    assert read("x,y\n", header=False) == {"column_1": ["x"], "column_2": ["y"]}
    assert read("x,y\n1,2\n", names=["p", "q"], header=True) == {"p": [1], "q": [2]}
    assert read("1,2\n", names=["p", "q"]) == {"p": [1], "q": [2]}


def test_a_header_that_starts_with_a_hash(read):
    assert read("#CHROM,ID,QUAL\nchr1,rs1,NA\n" + "chr1,rs2,30\n" * 9)["ID"][0] == "rs1"
    assert (
        read("#CHROM,ID,QUAL\nchr1,rs1,.\n" + "chr1,rs2,30\n" * 9, na_values=".")["ID"][0] == "rs1"
    )
    with pytest.raises(CsvError, match="skip_rows=1"):
        read("#CHROM,ID,QUAL\nname,id,score\n" + "chr1,rs2,30\n" * 9)


@pytest.mark.parametrize(
    "text",
    [
        "Population,,\nname,2019,2020\nbob,3,4\nal,4,5\n",
        "Population,\nname,2019\nbob,3\nal,4\n",
        "My report\nname\tcity\n" + "bob\trome\nal\toslo\n" * 5,
    ],
)
def test_a_title_is_never_the_header(read, text):
    with pytest.raises(CsvError, match="skip_rows=1"):
        read(text)
    assert read(text, skip_rows=1, header=True)["name"][0] == "bob"


def test_a_title_and_a_footer_do_not_make_one_column(read):
    text = "Pupils\nage\tcount\n7\t20\n8\t23\nAs of May\n"
    with pytest.raises(CsvError, match=r"line 5.*'As of May' has 1 field"):
        read(text)


def test_one_column_whose_cells_all_hold_a_delimiter(read):
    assert read("tags\n" + "a|b\n" * 9, skip_rows=0) == {"tags": ["a|b"] * 9}


def test_quoted_commas_between_commas_are_not_guessed(read):
    text = 'genres,votes\n"28,12","1,234"\n"35,18","12,500"\n'
    with pytest.warns(CsvWarning, match="decimal=','"):
        assert read(text) == {"genres": ["28,12", "35,18"], "votes": ["1,234", "12,500"]}
    assert read(text, decimal=",")["genres"] == [28.12, 35.18]
    assert read('a,b\n"1.028,5","0,5"\n') == {"a": [1028.5], "b": [0.5]}


@pytest.mark.parametrize("names", [["h", "w"], ["height", "width"]])
def test_names_never_swap_columns_that_headers_name(read, write, names):
    with pytest.raises(CsvError, match="another order"):
        read([write("h,w\n1,2\n"), write("w,h\n4,3\n")], names=names, header=True)
