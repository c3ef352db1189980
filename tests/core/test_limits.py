"""Each stated limit at its real size, in a process with a cap on memory and processor time."""

import resource

import pytest

CASES = {
    "a row of just under 64 MiB": (
        """
        open("t.csv", "w").write("a,b\\n1,x\\n2," + "x" * (2**26 - 9) + "\\n")
        print(len(read_csv("t.csv")[1]["b"]))
        """,
        str(2**26 - 9),
    ),
    "a row that never ends": (
        """
        open("t.csv", "w").write("a,b\\n" + "1,2\\n" * 9), os.truncate("t.csv", 2**36)
        list(read_csv("t.csv"))
        """,
        "limit of 64 MiB",
    ),
    "an unclosed quote in a compressed file": (
        """
        import gzip
        more = gzip.compress(b"1,2\\n" * 2**20)
        open("t.gz", "wb").write(gzip.compress(b"a,b\\n" + b"1,2\\n" * 9 + b'1,"') + more * 2000)
        list(read_csv("t.gz"))
        """,
        "limit of 64 MiB",
    ),
    "an item of a JSON array that never ends": (
        """
        import resource
        from feedline.arrow import read_jsonl
        open("t.json", "w").write('[{"a": 1}, {"a": "'), os.truncate("t.json", 2**36)
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        list(read_jsonl("t.json"))
        """,
        "limit of 128 MiB",
    ),
    "millions of columns": (
        """
        open("t.csv", "w").write("a," * 3_000_000 + "a\\n")
        read_csv("t.csv")
        """,
        "limit of 250,000",
    ),
    "a one-shot iterator of 4 GiB": (
        """
        ds = GeneratorDataset(((np.zeros(2**17),) for _ in range(4096)), ["v"])
        assert sum(1 for _ in ds) == 4096
        next(iter(ds))
        """,
        "cannot be read twice",
    ),
    "a billion folds": (
        """
        from_arrays({"v": range(9)}).folds(10**9)
        """,
        "at most 100,000 pairs",
    ),
    "the longest pack": (
        """
        rows = from_arrays({"v": [[1], [2, 3]]})
        assert rows.pack("v", 2**24)[0]["v"].sum() == 6
        rows.pack("v", 2**24 + 1)
        """,
        "at most 16,777,216",
    ),
    "the longest permutation": (
        """
        from feedline.samplers import Permutation
        assert Permutation(2**63 - 1)[-1] >= 0
        Permutation(2**63)
        """,
        "between 0 and 2**63 - 1",
    ),
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.mark.parametrize("name", CASES)
def test_under_a_cap(script, name, monkeypatch):
    code, expected = CASES[name]
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # Each of its threads reserves memory.
    program = script("        from feedline.csv import read_csv" + code, preexec_fn=cap)
    assert expected in "".join(program.communicate()).splitlines()[-1]
