import zlib

import numpy as np
import pytest

from feedline.csv import CsvError, make_csv_dataset


def first_batch(path, **options):
    return next(iter(make_csv_dataset(path, 1000, **{"num_epochs": 1, "shuffle": False} | options)))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", ""], np.int32([1, 0])),
        (["2147483648"], np.int64([2**31])),
        (["0.1", "2"], np.float32([0.1, 2])),
        (["1700000001.25"], np.float64([1700000001.25])),
        (["-3e50"], np.float64([-3e50])),
        (["a", "", "NA"], np.array([b"a", b"", b"NA"], object)),
    ],
)
def test_the_narrowest_type_that_keeps_the_digits(write, cells, expected):
    path = write("\ufeffv,w\n" + "".join(f"{cell},1\n" for cell in cells))
    np.testing.assert_array_equal(first_batch(path)["v"], expected, strict=True)


@pytest.mark.parametrize(
    ("usual", "late"), [("1", "1.5"), ("0.5", "1700000001.25"), ("0.5", "1e50")]
)
def test_a_cell_past_the_inferred_rows_is_never_changed(write, usual, late):
    path = write("v\n" + f"{usual}\n" * 200 + late)
    with pytest.raises(CsvError, match="line 202"):
        first_batch(path)
    assert first_batch(path, num_rows_for_inference=None)["v"][-1] == float(late)


def test_zlib_and_several_labels(write):
    path = write(zlib.compress(b"a,b,c\n1,2,3\n"))
    features, labels = first_batch(path, compression_type="ZLIB", label_name=["c", "a"])
    assert (list(features), {k: v.tolist() for k, v in labels.items()}) == (
        ["b"],
        {"c": [3], "a": [1]},
    )


def test_defaults_required_columns_and_na_value(write):
    path = write("a,b\n1,?\n,2\n")
    assert first_batch(path, column_defaults=[[7], [0.5]], na_value="?")["b"].tolist() == [0.5, 2]
    with pytest.raises(CsvError, match=r"line 3, column 'a'"):
        first_batch(path, column_defaults=[np.int32, [0.5]], na_value="?")


def test_by_default_it_is_shuffled_and_endless(write):
    paths = [write("v\n" + "".join(f"{v}\n" for v in range(i, 60, 3))) for i in range(3)]
    ds = make_csv_dataset(paths, 60)
    first, second = (batch["v"].tolist() for batch in ds.take(2))
    assert first != second and sorted(first) == sorted(second) == list(range(60))
    assert ds.element_spec["v"].shape == (60,)
    assert first_batch(paths, num_parallel_reads=3)["v"].tolist() == list(range(60))


@pytest.mark.parametrize("header", [",a, b", "a,A,", 'a , "b",c'])
def test_names_stay_as_written(write, header):
    path = write(f"{header}\n1,2,\n")
    assert list(first_batch(path)) == header.split(",")
    assert list(first_batch(path, select_columns=header.split(",")[:1])) == header.split(",")[:1]
