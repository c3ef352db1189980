import itertools

import pytest

from feedline.core._internal.readers import row_index
from feedline.csv import _files, _tables, read_csv
from feedline.parse import simd


@pytest.fixture
def write(tmp_path):
    numbers = itertools.count()

    def write(contents, name=None):
        path = tmp_path / (name or f"{next(numbers)}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return write


@pytest.fixture
def read(write):
    """The columns of a text, or of paths, as lists, with None for NaN."""

    def read(source, **options):
        paths = write(source) if isinstance(source, str | bytes) else source
        arrays = read_csv(paths, **options).to_arrays()
        return {name: [v if v == v else None for v in a.tolist()] for name, a in arrays.items()}

    return read


@pytest.fixture(params=simd.available())
def kernels(request):
    before = simd.current()
    simd.use(request.param)
    yield
    simd.use(before)


@pytest.fixture
def chunks_of(monkeypatch):
    """Makes scans, sections and gathers so small that they cut every quote and CRLF."""

    def set_size(size):
        monkeypatch.setattr(_files, "SECTION_BYTES", size)
        monkeypatch.setattr(row_index, "SECTION_BYTES", size)
        monkeypatch.setattr(row_index, "_PARALLEL_BYTES", size)
        monkeypatch.setattr(_tables, "_GATHER_BYTES", size * 4)

    return set_size
