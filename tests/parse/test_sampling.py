import random

import pytest

from feedline.parse import Dialect, find_quoted_line, find_rows, measure_rows, split_row


@pytest.mark.parametrize("quoting", [True, False])
@pytest.mark.parametrize("seed", range(20))
def test_rows_measure_as_they_split(seed, quoting):
    rng, dialect = random.Random(seed), Dialect(quoting=quoting)
    cells = ["", " ", "a", '""', '"a,b"', '"a""b"', '"a\nb"', 'a"b']
    lines = [",".join(rng.choices(cells, k=rng.randint(1, 5))) for _ in range(30)]
    text = "\r\n".join(lines).encode()
    starts = find_rows(text, dialect, 0, len(text))[0]
    rows = [split_row(text[start:], dialect) for start in starts]
    widths, filled, _ = measure_rows(text, dialect, starts, 10_000)
    assert widths == list(map(len, rows))
    assert filled == [max((i + 1 for i, c in enumerate(r) if c.strip()), default=0) for r in rows]
    assert len(measure_rows(text, dialect, starts, 1)[0]) == 9


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [(b"", 0, -1), (b'a"b\t9"', 0, -1), (b'"a', 0, 0), (b'"a\nb\r\nc"\t"d', 3, 6)],
)
def test_the_first_line_with_a_quoted_field(text, start, expected):
    assert find_quoted_line(text, Dialect("\t"), start) == expected
