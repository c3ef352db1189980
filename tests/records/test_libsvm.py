"""LibSVM files, against scikit-learn."""

import bz2
import gzip
import pickle

import numpy as np
import pytest

from feedline.core import from_arrays, read
from feedline.core.extend import source_of
from feedline.mocking import check_source
from feedline.parse import simd
from feedline.records import _files, read_libsvm
from feedline.schema import DataError, Ragged, Sparse, SparseRows


@pytest.fixture
def sklearn():
    return pytest.importorskip("sklearn.datasets")


@pytest.fixture
def file(tmp_path):
    def make(text, name="a.libsvm"):
        data = text.encode() if isinstance(text, str) else text
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return make


def dense(rows):
    return rows["features"].to_scipy().toarray().tolist()


def assert_same_matrix(got, wanted):
    assert got.shape == wanted.shape and got.dtype == wanted.dtype
    for part in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(got, part), getattr(wanted, part))


def random_matrix(rng, rows=300, width=40):
    values = rng.standard_normal((rows, width)) * 10.0 ** rng.integers(-30, 30, (rows, width))
    values[:, ::3] = rng.integers(-5, 5, values[:, ::3].shape)
    return values * (rng.random((rows, width)) < rng.random((rows, 1)) ** 2)


@pytest.mark.parametrize("name", ["a.libsvm", "a.svm.gz"])
@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("has_qid", [False, True])
def test_reads_what_scikit_learn_writes(sklearn, file, tmp_path, name, zero_based, has_qid):
    rng, plain = np.random.default_rng(0), str(tmp_path / "plain")
    qids = rng.integers(-(2**62), 2**62, 300) if has_qid else None
    sklearn.dump_svmlight_file(
        random_matrix(rng), rng.random(300), plain, zero_based=zero_based, query_id=qids,
        comment="a: 1, b: 2",
    )  # fmt: skip
    path = file((tmp_path / "plain").read_bytes(), name)
    for dtype in (np.float64, np.float32):
        features, labels, ids = sklearn.load_svmlight_file(plain, dtype=dtype, query_id=True)
        rows = read(path, dtype=dtype).to_arrays()
        assert_same_matrix(rows["features"], features)
        np.testing.assert_array_equal(rows["label"], labels)
        assert rows.get("qid", ids).tolist() == ids.tolist() and ("qid" in rows) == has_qid


@pytest.mark.parametrize("kernels", simd.available())
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_values_are_the_nearest_floats(file, kernels, dtype):
    rng = np.random.default_rng(2)
    words = [f"{x:.{digits}f}" for digits in range(20) for x in rng.standard_normal(150) * 50]
    words += ["-0", "007", "+.5", "5.", "1E3", "16777217", "1" * 30]
    lines = [words[:7], words[7:]]  # The second is longer than a tile.
    text = "".join(f"0 {' '.join(f'{i}:{w}' for i, w in enumerate(line))}\n" for line in lines)
    before = simd.current()
    simd.use(kernels)
    try:
        values = read(file(text + "0 0:1.00000005960464478"), dtype=dtype).to_arrays()["features"]
    finally:
        simd.use(before)
    assert values.data[:-1].tobytes() == np.array(list(map(float, words)), dtype).tobytes()
    assert values.data[-1] > 1  # Rounding to a double first would give 1 as a float32.


def test_several_labels(sklearn, file):
    path = file("1,2 1:1\n 2:3\n0\n0,1,7 3:1 #\n")
    features, labels = sklearn.load_svmlight_file(path, multilabel=True)
    rows = read(path).to_arrays()
    assert_same_matrix(rows["features"], features)
    assert rows["label"].tolist() == list(map(list, labels))
    assert read(file("1 1:1\n2:1\n"), multilabel=True).to_arrays()["label"].tolist() == [[1], []]


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_base_and_width_hold_across_files(sklearn, file, tmp_path, suffix):
    texts = ["1 1:1\n", "", "2 2:2 7:7\n", "3 0:3\n"]
    paths = [file(text, f"{number}.libsvm{suffix}") for number, text in enumerate(texts)]
    wanted = sklearn.load_svmlight_files([str(paths[n]) for n in (0, 2, 3)])[::2]
    assert dense(read(tmp_path).to_arrays()) == [part.toarray()[0].tolist() for part in wanted]
    assert read(paths[:3]).schema["features"] == Sparse(7, np.float64)
    alone = read(paths[0], zero_based=True, num_features=8).to_arrays()
    assert dense(alone) == wanted[0].toarray().tolist()


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train.libsvm", "test.libsvm"),
        ("a[1].Train.svm.gz", "a[1].Val.svm.gz"),
        ("x-train-00003-of-00004.svm", "x-dev-0-of-1.svm"),
        ("train/part-7.libsvm", "test/part-0.libsvm"),
    ],
)
def test_splits_that_are_read_alone_share_their_columns(file, tmp_path, train, test):
    for name in (train, test):
        (tmp_path / name).parent.mkdir(exist_ok=True)
    train, path = file("1 0:1 2:2\n", train), file("1 1:5\n", test)
    assert dense(read(path).to_arrays()) == [[0, 5, 0]]
    assert dense(read(path, zero_based=False, num_features=1).to_arrays()) == [[5]]
    file("1 4:5\n", test)
    assert dense(read(train).to_arrays()) == [[1, 0, 2, 0, 0]]


def test_a_split_of_a_folder_has_the_columns_of_the_others(file, tmp_path):
    file("1 0:1 2:2\n", "train.libsvm"), file("1 1:5\n", "test.libsvm")
    assert dense(read(tmp_path, split="test").to_arrays()) == [[0, 5, 0]]
    file("1".encode("utf-16"), "train.libsvm")
    with pytest.raises(DataError, match=r"train\.libsvm is UTF-16.*to read it alone"):
        read(tmp_path, split="test")


def test_the_files_of_other_datasets_are_no_splits(file):
    for name in ("a2.train.svm", "a1.trained.svm", "train.svm", "a1.svm", "a1.train.b.svm"):
        file("1 0:1 9:1\n", name)
    assert dense(read(file("1 2:5\n", "a1.test.svm")).to_arrays()) == [[0, 5]]


def test_what_is_written_from_zero_is_read_from_zero(sklearn, tmp_path):
    path = tmp_path / "a.libsvm"
    from_arrays({"x": np.array([[0, 5]]), "label": [1]}).write(path, zero_based=True)
    assert dense(read(path).to_arrays()) == [[0, 5]]
    assert sklearn.load_svmlight_file(path, zero_based=True)[0].toarray().tolist() == [[0, 5]]


def test_the_header_of_scikit_learn_tells_the_base(sklearn, tmp_path):
    sklearn.dump_svmlight_file([[0, 5]], [1], str(tmp_path / "a.svm"), comment="no index 0")
    assert dense(read(tmp_path / "a.svm").to_arrays()) == [[0, 5]]


CLEAN = "+1 1:0.5 3:-2\n-1\n2.5 2:1e2\n"
AS_SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": "# a\r" + CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(" ", "\t"),
    "spaces": " " + CLEAN.replace(" ", "   ").replace("\n", " \n  "),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n \n"),
    "no last line end": CLEAN.rstrip(),
    "comments": "#0:1 é\n" + CLEAN.replace("\n", "# 9:1, qid:2\n  # 0:1\n"),
}


@pytest.mark.parametrize("name", ["a.libsvm", "a.libsvm.gz"])
@pytest.mark.parametrize("form", AS_SAVED)
def test_files_as_people_save_them(file, monkeypatch, form, name):
    monkeypatch.setattr(_files, "_PIECE_BYTES", 5)
    rows = read(file(AS_SAVED[form], name)).to_arrays()
    assert dense(rows) == [[0.5, 0, -2], [0, 0, 0], [0, 100, 0]]
    assert rows["label"].tolist() == [1, -1, 2.5] and "qid" not in rows


@pytest.mark.parametrize("name", ["a.libsvm", "a.libsvm.gz"])
@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("yes 1:1", "the label 'yes' is not a number"),
        ("1 1:x", "the value of '1:x' is not a number"),
        ("1 1:0,5", "the value of '1:0,5' is not a number"),
        ("1 1:0.2\0\0", "is not index:value"),
        ("\0" * 9, "is not a number"),
        ("1 1:", "the value of '1:' is not a number"),
        ("1 1:1e999", "too large for float64"),
        ("1 1 2:1", "'1' is not index:value"),
        ("1 -1:1", "'-1:1' is not index:value"),
        ("1 2:1 1:1", "'1:1' is out of order"),
        ("1 2:1 2:1", "'2:1' is out of order"),
        ("1 0:1", "Pass zero_based=True"),
        ("1 1:1 10:1", "'10:1' lies past the 9 features"),
        ("1:1", "no labels.*multilabel=True"),
        ("1 qid:x 1:1", "'qid:x' is not qid: and an integer"),
        ("1 qid:9223372036854775808", "is not qid: and an integer"),
        ("1 qid:3 1:1", "all lines have a qid or none"),
    ],
)
def test_a_bad_line_is_named(file, name, line, problem):
    path = file("# note\r\n" + "1 1:1\r\n\r\n" * 1200 + line + "\r\n1 1:1\r\n", name)
    with pytest.raises(DataError, match=rf"{name}, line 2402: .*{problem}"):
        read(path, zero_based=False, num_features=9).shuffle(seed=0).to_arrays()


def test_words_and_wide_rows(file):
    rows = read(file("nan 1:NaN 2:-inf 5000000000:1e-400\n")).to_arrays()
    assert rows["features"].indices.tolist() == [0, 1, 4999999999]
    np.testing.assert_array_equal(rows["features"].data, [np.nan, -np.inf, 0])
    with pytest.raises(DataError, match="UTF-16"):
        read(file(CLEAN.encode("utf-16")))
    assert len(read(file("# nothing\n"))) == 0


@pytest.mark.parametrize("pack", [bytes, bz2.compress])
def test_the_contract_of_a_source(tmp_path, pack):
    for part in range(3):
        text = "".join(f"{n} {n + 1}:{n}.5\n" for n in range(40 * part, 40 * part + 40))
        (tmp_path / f"{part}.libsvm").write_bytes(pack(text.encode()))
    features = SparseRows(np.arange(120) + 0.5, np.arange(120), np.arange(121), 120)
    expected = {"features": features, "label": np.arange(120.0)}
    check_source(lambda: source_of(read_libsvm(tmp_path)), expected=expected)
    assert len(pickle.loads(pickle.dumps(read(tmp_path))).to_arrays()["label"]) == 120


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("name", ["out.libsvm", "out.svm.gz"])
def test_scikit_learn_reads_what_is_written(sklearn, tmp_path, zero_based, name):
    rng = np.random.default_rng(1)
    matrix, labels, qids = random_matrix(rng), rng.standard_normal(300), np.arange(300) // 7
    rows = from_arrays({"a": matrix[:, 0], "y": labels, "qid": qids, "rest": matrix[:, 1:]})
    rows.write(tmp_path / name, label="y", zero_based=zero_based)
    got = sklearn.load_svmlight_file(
        str(tmp_path / name), n_features=40, zero_based=zero_based, query_id=True
    )
    for part, wanted in zip([got[0].toarray(), *got[1:]], [matrix, labels, qids], strict=True):
        np.testing.assert_array_equal(part, wanted)


def test_every_row_is_written_with_rising_indices(tmp_path):
    features = SparseRows(np.float32([1, 0.1, 2, 4]), [3, 0, 3, 1], [0, 3, 3, 4], 5)
    labels = Ragged([1, 2], [0, 2, 2, 2])
    from_arrays({"features": features, "label": labels}).write(tmp_path / "a.libsvm")
    assert (tmp_path / "a.libsvm").read_text() == "1,2 1:0.1 4:3\n 1:0\n 2:4\n"
    from_arrays({"x": [True, False], "label": [False, True]}).write(tmp_path / "a.libsvm")
    assert (tmp_path / "a.libsvm").read_text() == "0 1:1\n1\n"


def test_a_failed_write_leaves_the_old_file(file):
    path = file(CLEAN)
    with pytest.raises(DataError, match="column 'name' is Text"):
        from_arrays({"name": ["a"], "label": [1]}).write(path)
    with pytest.raises(DataError, match="column 'label' is Text"):
        from_arrays({"x": [1], "label": ["a"]}).write(path)
    with pytest.raises(KeyError, match="there is no column 'label'"):
        from_arrays({"x": [1], "y": [1]}).write(path)
    assert path.read_text() == CLEAN and list(path.parent.iterdir()) == [path]
