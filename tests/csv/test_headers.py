"""The first row is compared with the rows below it. All tables here are made up."""

import random

import pytest

from feedline.csv import CsvError

pytestmark = pytest.mark.filterwarnings("ignore::feedline.csv.CsvWarning")

NUMBERS = "50,2.5,13\n61,3.5,17\n47,0.5,11\n" * 3
COUNTS = "57,83,12\n91,14,66\n23,75,40\n"


@pytest.mark.parametrize(
    "text",
    [
        "5,3\n1,2\n",
        "1,2\n3,4\n5,6\n",
        "6.3,2.5,birch\n5.9,3.0,birch\n",
        "0.25,1.5,ash\n0.75,2.5,elm\n0.5,3.5,fir\n",
        "AB_ONE,0.41,0.52,in\nCD_ONE,0.07,0.40,in\nEFG_ONE,0.56,0.30,out\n",
        "s1\t1\t\tDogs bark.\ns1\t0\t*\tBark dogs the.\ns2\t1\t\tIt rains.\n",
        "It was dull.\t0\nI loved it.\t1\nToo long by far.\t0\n",
        "ham\tSee you at noon, then.\n" + "ham\tOn my way now\nspam\tWin a prize\nham\tOk then\n",
        "'20-29','no','left'\n" + "'30-39','no','left'\n'20-29','yes','right'\n" * 3,
        "img_001.jpg,cat\nimg_002.jpg,dog\nimg_010.jpg,owl\n",
        "2021-01-01,20.7\n2021-01-02,17.9\n",
        "3-Sep-03,512\n29-Aug-03,345\n",
        "EWR,2013\nEWR,2013\n",
        "1/22/20,5\n1/23/20,6\n",
        "NA,birch\n1.5,birch\n2.5,birch\n",
        "63,1.5,?\n" + NUMBERS,
        "1,2.5,inf\n" + NUMBERS,
        "-,1.5,13\n" + NUMBERS,
        "Bob,2019,2020\nAl,2001,2005\nEve,2010,2011\n",
        "7.5\n3.25\n",
        "train/fox.jpg\ntrain/owl.jpg\ntrain/elk.jpg\n",
        "https://example.org/a,fox\nhttps://example.org/b,owl\n",
        ",1.5,13\n" + NUMBERS,
    ],
)
def test_a_first_row_like_the_others_is_data(read, text):
    columns = read(text)
    assert next(iter(columns)) == "column_1"
    assert len(columns["column_1"]) == text.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "name,city\nAda,Rome\nBob,Oslo\n",
        "col1,col2\nval1,val2\nval3,val4\n",
        "word,count\nthe,9\nword,5\nof,7\n",
        "RI,Na,Mg\n1.5,13.6,4.4\n1.6,13.8,3.6\n",
        "id,Python,Java\n1,Python,\n2,,Java\n3,Python,Java\n",
        "age,Why did you choose us?,What would you change?\n31,It was near.,Not a thing.\n",
        "a,b\n1,2\na,b\n3,4\n",
        "id,2015,2020\n" + NUMBERS,
        "id,2024-01-01,2024-02-01\n" + NUMBERS,
        "x,1,y\n" + NUMBERS,
        "%,#,$\n" + NUMBERS,
        "country,2019,2020\nPeru,1,2\n",
        "country,1990,2000,2005\nPeru,5120,6300,7100\nChad,3100,4200,4900\n",
        "0,1\nash,elm\nfir,yew\n",
        "0,1,2\nash,5,3\nfir,1,2\n",
        "0,1,2\n0.5,0.25,0.75\n0.1,0.9,0.3\n",
        "0,1,2\n" + COUNTS,
        "0,1,2,3,4,5\n1,0,0,1,1,0\n0,0,1,0,1,1\n",
        "word,1,2,3\ncat,0.5,0.1,0.2\ndog,0.3,0.8,0.4\n",
        "0,1,2,label\n0.5,0.25,0.75,ash\n0.1,0.9,0.3,elm\n",
        "0,1,2,target\n3,1,2,0\n1,0,2,1\n",
        "country,2021,2020,2019\nPeru,1.5,2.5,3.5\nChad,4.5,1.5,2.5\n",
        "country,2019,2020,2021,note\nPeru,1,2,3,new\nChad,4,1,2,old\n",
        "country,2019,2020,2021,total\nPeru,1,2,3,6\nChad,4,1,2,7\n",
        "What did you like?,What should we change?\nThe food was good.,Not a thing.\n",
        "I like my job.,I feel heard.\n" + "Fully agree,Partly agree\n" * 4,
        "node1,node2,weight\nnode7,node9,0.5\nnode8,node3,1.5\n",
        "age,male\n31,male\n45,female\n27,male\n",
        "id,text,toxic\n1,Go away.,toxic\n2,Good day.,clean\n3,Get lost.,toxic\n",
    ],
)
def test_a_first_row_unlike_the_others_is_the_header(read, text):
    assert list(read(text)) == text.split("\n")[0].split(",")


@pytest.mark.parametrize(
    "text",
    [
        "2019,2020\n1,2\n",
        "name,2019\nbob,3\nal,4\n",
        "0,1,2\n3,4,5\n6,7,8\n",
        "0\n0.5\n0.25\n",
        "400,500,600\n0.1,0.5,0.2\n0.3,0.2,0.6\n",
        "gene,0,6,12,24\nabc,3,5,30,20\nxyz,9,1,14,11\n",
        "63,1.5,unknown\n" + NUMBERS,
        "1984,Orwell\nDune,Herbert\n",
        "I am here.\tJe suis là.\nGo away.\tVa donc.\n",
        "red,big\nblue,small\nred,big\n",
        "text,spam\nWin a prize,spam\nSee you soon,ham\nCall now,spam\n",
        "name,male\nAl,male\nEve,female\nBo,male\n",
        "player1,player2\nplayer7,player9\nplayer8,player3\n",
        "user,318,296,593\nal,1,5,3\nbo,2,4,4\n",
        "400,410,420,name\n0.1,0.5,0.2,ash\n0.3,0.2,0.6,elm\n",
        "0,1,2,0\n0.5,0.25,0.75,1\n0.1,0.9,0.3,0\n",
        ",318,296\n0,1,5\n1,2,4\n",
        "0,1,2\n1,540,3\n2,710,1\n",
        "1,2,5,unknown\n7,3,1,4\n6,2,2,9\n",
        "Bob,1950,2010\nAl,4100,7300\nEve,5200,3900\n",
        "Ada,,\nBob,1.5,2\nEve,2.5,3\n",
        "It was odd.,mixed\n" + "".join(f"Part {c} is good.,good\n" for c in "abcd"),
    ],
)
def test_a_first_row_that_could_be_either_raises(read, text):
    with pytest.raises(CsvError, match=r"line 1.*header=True or header=False"):
        read(text)


@pytest.mark.parametrize("seed", range(100))
def test_no_row_of_a_random_table_is_lost_or_added(read, seed):
    rng = random.Random(seed)
    makers = [
        lambda: str(rng.randint(0, 3)),
        lambda: str(rng.randint(-500, 5000)),
        lambda: f"{rng.gauss(0, 10):.2f}",
        lambda: rng.choice(["red", "green", "blue", ""]),
        lambda: f"u{rng.randint(1, 9999)}",
        lambda: f"2020-01-{rng.randint(10, 28)}",
    ]
    columns = rng.choices(makers, k=rng.randint(2, 7))
    rows = "".join(",".join(make() for make in [makers[4], *columns]) + "\n" for _ in range(40))
    header = ",".join(["user", *"abcdefg"[: len(columns)]])
    assert len(read(f"{header}\n{rows}")["user"]) == len(read(rows)["column_1"]) == 40


@pytest.mark.parametrize(
    ("text", "row_names"),
    [
        ('"h"\t"w"\n"1"\t1.5\t20\n"2"\t2.5\t30\n', [1, 2]),
        ('"h";"w"\n"7";1,5;20\n"3";2,5;30\n', [7, 3]),
        ("h,w\n1,1.5,20\n2,2.5,30\n", [1, 2]),
        ("h\tw\nFiat 128\t1.5\t20\nVolvo\t2.5\t30\n", ["Fiat 128", "Volvo"]),
    ],
)
def test_the_header_of_r_has_no_name_for_the_row_names(read, text, row_names):
    assert read(text) == {"column_1": row_names, "h": [1.5, 2.5], "w": [20, 30]}
    assert read(text, columns=["w"]) == {"w": [20, 30]}


@pytest.mark.parametrize(
    "text",
    ["a,b\n1,2,3\n4,5,6\n", "id,age\n1,30,x\n2,40,y\n", "name,age\nRoe, Al,30\nDoe, Jo,40\n"],
)
def test_a_short_header_above_other_rows_raises(read, text):
    with pytest.raises(CsvError, match="2 names, but each row has 3"):
        read(text)


def test_pandas_index_and_default_names(read):
    text = ",0,1\n0,0.5,0.25\n1,0.75,0.125\n"
    assert read(text) == {"column_1": [0, 1], "0": [0.5, 0.75], "1": [0.25, 0.125]}
    assert read(",0\n0,0.5\n1,0.75\n") == {"column_1": [0, 1], "0": [0.5, 0.75]}
    assert read('""\nash\nelm\n') == {"column_1": ["ash", "elm"]}


def test_given_names_mean_that_a_row_of_text_is_data(read):
    assert read("Ada,Rome\nBob,Oslo\n", names=["n", "c"])["n"] == ["Ada", "Bob"]
    assert read("2019,2020\n1,2\n", names=["a", "b"])["a"] == [2019, 1]
    with pytest.raises(CsvError, match="header=True or header=False"):
        read("x,y\n1,2\n", names=["a", "b"])
