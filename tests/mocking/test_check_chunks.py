import numpy as np
import pytest

from feedline.mocking import SourceCheckError, check_source


class Tens:
    threads = 2

    def __init__(self):
        self.schema, self.chunk_lengths = {"n": np.int64}, [10, 10, 10]

    def read_chunk(self, index, columns):
        return {"n": np.arange(10) + 10 * index}


class Miscounted(Tens):
    def __init__(self):
        super().__init__()
        self.chunk_lengths = [10, 9, 11]


class WithCursor(Tens):
    def read_chunk(self, index, columns):
        self.next = 0 if index == 0 else self.next + 1
        return super().read_chunk(self.next, columns)


def test_a_right_source_passes():
    check_source(Tens, expected={"n": range(30)}, max_rows=25)
    with pytest.raises(SourceCheckError, match="30 rows in place of 31"):
        check_source(Tens, expected={"n": range(31)})


def test_a_wrong_length_is_named():
    with pytest.raises(SourceCheckError, match="chunk 2 has 10 rows, but its length is 11"):
        check_source(Miscounted)


def test_a_source_that_ignores_the_index_fails():
    with pytest.raises(SourceCheckError, match="its chunks in reverse"):
        check_source(WithCursor)
