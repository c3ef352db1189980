"""Where the bytes come from: folders, archives, open files and web servers."""

import bz2
import gzip
import io
import lzma
import shutil
import threading
import zipfile
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import numpy as np
import pytest
from xopen import xopen

from feedline.csv import _files, read_csv

VALUES = list(range(30_000))
TEXT = ("a,b\n" + "".join(f"{v},x{v}\n" for v in VALUES)).encode()


def zipped(data, names=("table.csv", "__MACOSX/._table.csv", "README.txt")):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data if name.endswith("table.csv") else b"notes")
    return buffer.getvalue()


@pytest.fixture(params=["gzip", "two gzips", "zlib", "fast zlib", "bz2", "xz", "zstd", "zip"])
def packed(request, tmp_path):
    if request.param == "zstd":
        with xopen(tmp_path / "packed.zst", "wb", threads=0) as file:
            file.write(TEXT)
        return (tmp_path / "packed.zst").read_bytes()
    return {
        "gzip": gzip.compress,
        "two gzips": lambda data: gzip.compress(data[:999]) + gzip.compress(data[999:]),
        "zlib": zlib.compress,
        "fast zlib": lambda data: zlib.compress(data, 3),
        "bz2": bz2.compress,
        "xz": lambda data: lzma.compress(data, preset=0),
        "zip": zipped,
    }[request.param](TEXT)


def test_compression_is_detected(read, packed):
    assert read(packed)["a"] == VALUES


@pytest.mark.parametrize("missing", [3, 1000])
def test_a_cut_off_file_is_named(read, write, packed, missing):
    with pytest.raises(ValueError, match=r"cut\.csv is cut off"):
        read(write(packed[:-missing], "cut.csv"), types=str)


def test_a_compressed_file_is_shuffled_and_split_exactly(write):
    train, test = read_csv(write(gzip.compress(TEXT))).split(0.9)
    found = np.concatenate([train.shuffle().to_arrays()["a"], test.to_arrays()["a"]])
    assert sorted(found) == VALUES and (np.diff(found[:100]) > 10_000).any()


def test_a_zip_of_several_tables_and_a_workbook_are_named(read):
    with pytest.raises(ValueError, match="exactly one table"):
        read(zipped(TEXT, ["table.csv", "other/table.csv"]))
    with pytest.raises(ValueError, match="workbook"):
        read(zipped(TEXT, ["[Content_Types].xml", "xl/sheet.xml"]))


def test_open_files_can_be_read_in_every_epoch():
    for file in (io.BytesIO(TEXT), io.StringIO(TEXT.decode()), io.BytesIO(gzip.compress(TEXT))):
        ds = read_csv(file)
        assert ds.to_arrays()["a"].tolist() == ds.to_arrays()["a"].tolist() == VALUES


def test_two_passes_at_once_over_a_file_in_memory(chunks_of):
    fsspec.filesystem("memory").pipe("/table.csv", TEXT)
    chunks_of(5000)
    ds = read_csv("memory://table.csv")
    both = ds.select("a").zip(ds.select("b")).to_arrays()
    assert both["b"].tolist() == [f"x{v}" for v in both["a"]] == [f"x{v}" for v in VALUES]


def test_folders_and_patterns(read, write, tmp_path):
    for name in ("b.csv", "a.CSV", "c[1].csv", ".hidden.csv", "notes.txt"):
        write(f"name\n{name}\n", f"data/{name}")
    assert read(tmp_path / "data")["name"] == ["a.CSV", "b.csv", "c[1].csv"]
    assert read(tmp_path / "data/[b-c]*.csv")["name"] == ["b.csv", "c[1].csv"]
    assert read(tmp_path / "data/c[1].csv")["name"] == ["c[1].csv"]


def test_many_files_are_one_exactly_shuffled_table(write):
    paths = [write("v\n" + "".join(f"{v}\n" for v in range(i * 9, i * 9 + 9))) for i in range(300)]
    ds = read_csv(paths).shuffle()
    assert len(ds) == 2700 and sorted(ds.to_arrays()["v"]) == list(range(2700))


def test_the_first_batch_does_not_wait_for_the_whole_index(write, chunks_of, monkeypatch):
    scanned, find_rows = [], _files.find_rows
    monkeypatch.setattr(_files, "find_rows", lambda *a: scanned.append(a[3]) or find_rows(*a))
    chunks_of(500)
    next(iter(read_csv(write(TEXT), types=str, threads=2).batch(10)))
    assert 0 < max(scanned) < len(TEXT) // 10


def test_a_state_fits_a_copy_of_the_file_and_no_other_file(write, tmp_path):
    path = write(TEXT)
    iterator = iter(read_csv(path).shuffle().batch(100))
    next(iterator)
    state = iterator.state_dict()
    copy = read_csv(shutil.copy(path, tmp_path / "copy.csv"), threads=1).shuffle().batch(100)
    assert next(copy.iterator(state=state))["a"].tolist() == next(iterator)["a"].tolist()
    with pytest.raises(ValueError, match="other data"):
        read_csv(write(TEXT.replace(b"x", b"y"))).shuffle().batch(100).iterator(state=state)


def test_a_stored_cache_follows_the_file_and_the_options(write, tmp_path):
    def cached(**options):
        return (
            read_csv(tmp_path / "v.csv", **options).cache(tmp_path / "c").to_arrays()["v"].tolist()
        )

    write("v\n1\n2\n", "v.csv")
    assert cached() == [1, 2]
    write("v\n1\n3\n", "v.csv")
    assert cached() == [1, 3]
    assert cached(na_values=[3], defaults=0) == [1, 0]


@pytest.fixture
def server():
    """Serves TEXT. A path with "drop" in it loses its connection half way."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_HEAD(self):
            self.body = gzip.compress(TEXT, 1, mtime=0) if ".gz" in self.path else TEXT
            self.send_response(404 if "absent" in self.path else 200)
            if "chunked" in self.path:
                self.send_header("Transfer-Encoding", "chunked")
                self.body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(self.body), self.body)
            else:
                self.send_header("Content-Length", str(len(self.body)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.close_connection = True
            half = self.body.index(b"\n", len(self.body) // 2) + 1
            self.wfile.write(self.body[:half] if "drop" in self.path else self.body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.handle_error = lambda *_: None  # A reader hangs up once it has seen the header.
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "chunked.csv"])
def test_http(server, read, name, monkeypatch):
    monkeypatch.setenv("FEEDLINE_RETRIES", "1")
    assert read([f"{server}/{name}?token=secret"])["a"] == VALUES
    with pytest.raises(ValueError, match=f"drop/{name} is cut off") as caught:
        read([f"{server}/drop/{name}?token=secret"], types=str)
    assert "secret" not in str(caught.value)


def test_an_absent_url(server):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        read_csv(f"{server}/absent.csv")
