"""Reading from web servers that fail, change their files, or need a signature."""

import base64
import gzip
import hashlib
import io
import itertools
import os
import pickle
import re
import socket
import subprocess
import sys
import threading
import traceback
import zipfile
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from feedline.catalog import DatasetBuilder, Download, DownloadError, load
from feedline.core import FileChangedError, read
from feedline.core.files import _failures, download, find_files, redacted
from feedline.csv import read_csv

aiohttp = pytest.importorskip("aiohttp")

SECRET = "SECRET"[::-1]  # Tracebacks show source lines, so the value must not be in one.
VALUES = list(range(100_000, 200_000))
TEXT = b"v\n" + b"".join(b"%d\n" % v for v in VALUES)
OTHER = TEXT.replace(b"1", b"2")


class Server(ThreadingHTTPServer):
    """Serves `body`. Each request first takes what is next in `script`: a dict of changes."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.usual = {"body": TEXT, "status": 200, "ranges": True, "length": True, "headers": {}}
        self.script, self.requests = iter([]), []

    def set(self, **changes):
        self.usual |= changes

    def then(self, *script):
        self.script, self.requests = iter(script), []

    def offsets(self):
        return [int(r.headers.get("Range", "bytes=0-")[6:-1]) for r in self.requests]

    def handle_error(self, *_):
        pass  # A reader hangs up once it has seen enough.


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        reply = self.server.usual | next(self.server.script, {})
        body, status, headers = reply["body"], reply["status"], dict(reply["headers"])
        if reply["ranges"] and status == 200:
            headers["Accept-Ranges"] = "bytes"
            if asked := re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", "")):
                headers["Content-Range"] = f"bytes {asked[1]}-{len(body) - 1}/{len(body)}"
                body, status = body[int(asked[1]) :], 206
        if reply["length"]:
            headers["Content-Length"] = len(body)
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: reply.get("cut")])
        if reply.get("stall"):
            self.rfile.read()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=[0.005], daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    monkeypatch.delenv("FEEDLINE_RETRIES", raising=False)
    monkeypatch.setattr(_failures, "pause", (seconds := []).append)
    return seconds


def opened(url, **options):
    (source,) = find_files(url, [".csv"], storage_options=options)
    return source


def contents(source):
    return b"".join(source.pieces(100_000))


def values(ds):
    return ds.to_arrays()["v"].tolist()


def zipped(**members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(f"t/{name}.csv", data)
    return packed.getvalue()


def whole_story(error):
    """Return all that a traceback or an error tracker could show."""
    story = "".join(traceback.format_exception(error))
    while error:
        story, error = story + repr(error), error.__cause__ or error.__context__
    return story


def test_only_silence_is_limited(server):
    sessions = []

    async def get_client(**options):
        sessions.append(aiohttp.ClientSession(**options))
        return sessions[-1]

    assert contents(opened(server.url, get_client=get_client)) == TEXT
    assert {(s.timeout.total, s.timeout.sock_read) for s in sessions} == {(None, 60)}


def test_a_silent_server_is_asked_again(server):
    timeout = aiohttp.ClientTimeout(sock_read=0.3)
    source = opened(server.url, client_kwargs={"timeout": timeout})
    server.then({"cut": 300_000, "stall": True})
    assert contents(source) == TEXT and server.offsets()[1] > 0


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504])
def test_waits_double_until_the_server_is_back(server, waits, status):
    server.then(*[{"status": status}] * 7)
    assert contents(opened(server.url)) == TEXT
    assert len(waits) == 7 and all(2**n / 8 <= wait <= 2**n / 4 for n, wait in enumerate(waits))


@pytest.mark.parametrize(
    "headers",
    [{"Retry-After": "40"}, {"Retry-After": formatdate(1040), "Date": formatdate(1000)}],
)
def test_retry_after_is_obeyed(server, waits, headers):
    server.then({"status": 429, "headers": headers})
    assert contents(opened(server.url)) == TEXT and waits == [40]


def test_a_wait_of_hours_is_an_error(server, waits):
    server.set(status=503, headers={"Retry-After": "7200"})
    with pytest.raises(OSError, match="asks to wait 7,200 s"):
        opened(server.url)
    assert not waits


@pytest.mark.parametrize("retries", [0, 12])
def test_the_environment_sets_the_number_of_retries(server, waits, monkeypatch, retries):
    monkeypatch.setenv("FEEDLINE_RETRIES", str(retries))
    server.set(status=503)
    with pytest.raises(OSError, match=r"503.*FEEDLINE_RETRIES"):
        opened(server.url)
    assert len(server.requests) == retries + 1 and max(waits, default=0) <= 60


@pytest.mark.parametrize(
    ("status", "kind"), [(400, OSError), (403, PermissionError), (404, FileNotFoundError)]
)
def test_a_refusal_is_not_tried_again(server, status, kind):
    server.set(status=status)
    with pytest.raises(kind, match=str(status)) as caught:
        opened(server.url)
    assert len(server.requests) == 1
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_an_address_that_never_answered_fails_soon(waits):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(FileNotFoundError, match="cannot be found or reached") as caught:
            opened(f"http://127.0.0.1:{silent.getsockname()[1]}/t.csv?sig={SECRET}")
    assert len(waits) == 2 and SECRET not in whole_story(caught.value)


@pytest.mark.parametrize("headers", [{"ETag": '"1"'}, {"Last-Modified": formatdate(0)}, {}])
def test_a_read_goes_on_from_the_byte_reached_however_often_it_breaks(server, waits, headers):
    server.set(headers=headers, cut=20_000)
    source = opened(server.url)
    server.then()
    assert contents(source) == TEXT and not waits
    step = 20_000 if headers else 20_000 - 1024  # Without a validator, the overlap is compared.
    assert server.offsets() == list(range(0, len(TEXT) - 20_000 + step, step))


@pytest.mark.parametrize("length", [True, False])
def test_a_server_without_ranges_is_read_again_and_no_byte_comes_twice(server, length):
    server.set(ranges=False, length=length)
    source = opened(server.url)
    server.then({"cut": 400_000}, {"cut": 100}, {"cut": 600_000})
    assert contents(source) == TEXT


@pytest.mark.parametrize("length", [True, False])
def test_a_body_that_stays_short_raises(server, length):
    server.set(ranges=False, length=length)
    source = opened(server.url)
    assert contents(source) == TEXT
    server.set(cut=2 + 7 * 50_000)
    with pytest.raises(ValueError, match="is cut off"):
        contents(source)


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("validator", ["ETag", "Last-Modified", None])
@pytest.mark.parametrize("when", ["between passes", "at a break"])
def test_no_byte_of_another_version_is_handed_out(server, ranges, validator, when):
    server.set(ranges=ranges, headers={validator: formatdate(0)} if validator else {})
    source, received = opened(server.url), []
    if when == "at a break":
        server.then(server.usual | {"cut": 400_000})
    server.set(body=OTHER, headers={validator: formatdate(9)} if validator else {})
    with pytest.raises(FileChangedError):
        for piece in source.pieces(1000):
            received.append(piece)
    assert TEXT.startswith(b"".join(received))


@pytest.mark.parametrize("length", [True, False])
@pytest.mark.parametrize("body", [TEXT + b"1\n", TEXT[:-2] + b"0\n"], ids=["longer", "other"])
def test_a_change_at_the_end_shows_without_a_validator(server, body, length):
    server.set(length=length, ranges=False)
    source = opened(server.url)
    assert contents(source) == TEXT
    server.set(body=body)
    with pytest.raises(FileChangedError):
        contents(source)


@pytest.mark.parametrize("headers", [{}, {"ETag": '"1"'}])
@pytest.mark.parametrize("ranges", [True, False])
def test_an_end_that_no_header_marks_is_confirmed(server, monkeypatch, headers, ranges):
    server.set(body=TEXT[:9000], length=False, ranges=ranges, headers=headers)
    server.then({"cut": 2 + 7 * 500})
    assert contents(opened(server.url)) == TEXT[:9000]
    monkeypatch.setenv("FEEDLINE_RETRIES", "0")
    assert contents(opened(server.url)) == TEXT[:9000]


def test_a_file_that_keeps_growing_raises(server):
    server.set(length=False, ranges=False)
    server.script = ({"body": TEXT[:size]} for size in itertools.count(100))
    with pytest.raises(ValueError, match="cut off"):
        opened(server.url)


def test_another_part_than_the_one_asked_for_raises(server):
    source = opened(server.url)
    wrong = {"Content-Range": f"bytes 5-{len(TEXT) - 1}/{len(TEXT)}"}
    server.then({"cut": 9000}, {"status": 206, "headers": wrong, "body": TEXT[5:]})
    with pytest.raises(OSError, match="another part"):
        contents(source)


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified"])
def test_a_reply_that_is_made_on_request(server, monkeypatch, validator):
    monkeypatch.setenv("FEEDLINE_RETRIES", "0")
    server.script = (
        {"headers": {validator: formatdate(n)}, "body": gzip.compress(TEXT, 1, mtime=n)}
        for n in itertools.count(1)
    )
    ds = read_csv(server.url + "/export")
    assert values(ds) == values(ds) == VALUES


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_content_encoding_is_undone_and_must_be_whole(server, name, compression):
    packed = gzip.compress(TEXT, 1)
    server.set(body=packed, headers={"Content-Encoding": "gzip"})
    assert values(read_csv(f"{server.url}/{name}", compression=compression)) == VALUES
    server.set(body=packed[:-5000])
    with pytest.raises(ValueError, match="cut off"):
        values(read_csv(f"{server.url}/{name}", compression=compression))


def test_a_gzip_that_is_compressed_again_for_the_way(server):
    server.set(body=gzip.compress(gzip.compress(TEXT, 1), 1), headers={"Content-Encoding": "gzip"})
    assert contents(opened(server.url)) == TEXT


@pytest.mark.parametrize("size", [0, 1, 2**18 - 1, 2**18, 2**18 + 1, 2**19])
@pytest.mark.parametrize("length", [True, False])
def test_sizes_around_a_block(server, size, length):
    server.set(body=TEXT[:size], length=length, ranges=length)
    source = opened(server.url)
    assert contents(source) == contents(source) == TEXT[:size]


@pytest.mark.parametrize(
    ("body", "kind", "is_page"),
    [
        (b"\n<!DOCTYPE html>\n<html>\n", "text/csv", True),
        (b"<!-- a\n -->\n<HTML lang=en>\n", "text/html; charset=utf-8", True),
        (b'<pre>\n<a href="a.csv">a.csv</a>\n', "text/html", True),
        (b"v\n1\n", "text/html", False),
        (b"<id>,<age>\n1,2\n", "text/html", False),
        (b"<p>Good</p>,1\n", "text/csv", False),
        (b"<p>Good</p>,1\n", "application/octet-stream", False),
    ],
)
def test_a_web_page_is_no_table(server, body, kind, is_page):
    server.set(body=body, headers={"Content-Type": kind})
    if is_page:
        with pytest.raises(ValueError, match="is a web page"):
            opened(server.url)
    else:
        assert contents(opened(server.url)) == body


@pytest.mark.parametrize("redirected", [False, True])
@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("/a%3a%7E/../b%2F[1].csv?t=a%2Fb+c&s=x%3D%3d&e", None),
        ("/t.csv?next=a::b*", None),
        ("/my 100%.csv?name=a b", "/my%20100%25.csv?name=a%20b"),
    ],
)
def test_a_url_is_sent_as_it_is_written(server, given, sent, redirected):
    if redirected:
        server.then({"status": 302, "headers": {"Location": server.url + given}})
    opened(server.url + ("/moved.csv" if redirected else given))
    assert server.requests[-1].path == (sent or given)


def test_credentials_and_headers_are_sent(server):
    opened(server.url.replace("//", "//me:a@b%2F@") + "/é.csv", headers={"X-Team": "7"})
    (request,) = server.requests
    assert request.headers["Authorization"] == "Basic " + base64.b64encode(b"me:a@b/").decode()
    assert (request.headers["X-Team"], request.path) == ("7", "/%C3%A9.csv")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:a@b@host/kid's data.csv?sig=a b@c", "https://host/kid's data.csv"),
        ("https://token@[::1]:80/@me/t.csv?token", "https://[::1]:80/@me/t.csv"),
        ("https://host:80/a@b.csv#key", "https://host:80/a@b.csv"),
        ("zip://a?.csv::s3://key:a/b?c@bucket/t.zip", "zip://a?.csv::s3://bucket/t.zip"),
        ("abfs://box/t.csv?sv=1&sig=a/b", "abfs://box/t.csv"),
        ("hf://datasets/me/set@main/t.csv", "hf://datasets/me/set@main/t.csv"),
        ("data/what?a=1@b.csv", "data/what?a=1@b.csv"),
    ],
)
def test_redacted(url, shown):
    assert redacted(url) == shown


@pytest.mark.parametrize("chain", ["", "simplecache::", "zip://t/a.csv::"])
@pytest.mark.parametrize(
    "failure",
    [
        {"status": 403},
        {"status": 404},
        {"status": 503},
        {"cut": 0},
        {"status": 302, "headers": {"Location": f"/again?sig={SECRET}"}},
        {"status": 302, "headers": {"Location": f"nowhere:///?sig={SECRET}"}},
        {"body": gzip.compress(TEXT, 1)[:-9]},
    ],
)
def test_no_failure_shows_a_secret(server, chain, failure):
    server.set(**failure)
    url = server.url.replace("//", f"//me:{SECRET}@") + f"/my t.csv?sig={SECRET}"
    with pytest.raises(OSError) as caught:
        values(read_csv(chain + url))
    assert SECRET not in whole_story(caught.value)


@pytest.mark.parametrize("chain", ["", "filecache::"])
def test_caches_keep_queries_apart_and_store_no_secret(server, tmp_path, chain):
    options = {"filecache": {"cache_storage": str(tmp_path / "files")}} if chain else {}

    def cached(day):
        url = f"{chain}{server.url}/t.csv?day={day}&sig={SECRET}"
        ds = read_csv(url, storage_options=options).cache(tmp_path / "rows")
        assert SECRET not in repr(ds) + repr(iter(ds).state_dict())
        return values(ds)

    # The days differ only far from the start, and have the same size and validator.
    server.set(headers={"Last-Modified": formatdate(0)})
    assert cached(1) == VALUES
    stored = sorted(tmp_path.rglob("*"))
    assert cached(1) == VALUES and sorted(tmp_path.rglob("*")) == stored
    server.set(body=TEXT[:-7] + b"777777\n")
    assert cached(2)[-1] == 777777
    for path in filter(os.path.isfile, tmp_path.rglob("*")):
        assert SECRET.encode() not in path.read_bytes() + bytes(path)


@pytest.mark.parametrize(
    "form", ["{}", "zip://t/a.csv::{}", "zip://t::{}", "simplecache::{}", "blockcache::{}"]
)
@pytest.mark.parametrize("habit", [{}, {"ranges": False}, {"ranges": False, "length": False}])
def test_a_zip(server, form, habit):
    if form.startswith("blockcache"):  # Its earlier releases cannot put that under a zip.
        pytest.importorskip("fsspec", minversion="2025.10")
    server.set(body=zipped(a=TEXT), **habit)
    server.then({"status": 503}, {"cut": 1000})
    ds = read_csv(form.format(server.url + "/t.zip?sig=a%2Fb"))
    assert values(ds) == values(pickle.loads(pickle.dumps(ds))) == VALUES
    assert {request.path for request in server.requests} == {"/t.zip?sig=a%2Fb"}


def test_a_zip_without_ranges_is_fetched_once(server):
    server.set(body=zipped(a=TEXT), ranges=False)
    ds = read_csv(server.url + "/t.zip")
    assert values(ds) == values(ds) == VALUES and len(server.requests) == 1


def test_formats_that_need_a_whole_file(server):
    np.savez(packed := io.BytesIO(), v=VALUES)
    server.set(body=packed.getvalue(), cut=100_000)
    assert values(read(server.url + "/t.npz?sig=1")) == VALUES


FORKING = """
import os, pickle, subprocess, sys
from feedline.core.files import find_files

(source,) = find_files(sys.argv[1], [".csv"])
expected = b"".join(source.pieces(1000))
begun = source.pieces(1000)
first = next(begun)
if not (child := os.fork()):
    del begun
    sys.exit(b"".join(source.pieces(1000)) != expected)
assert os.waitpid(child, 0)[1] == 0
assert first + b"".join(begun) == expected
code = "import pickle, sys; print(sum(map(len, pickle.load(sys.stdin.buffer).pieces(1000))))"
subprocess.run([sys.executable, "-c", code], input=pickle.dumps(source))
left_open = source.pieces(1000)
next(left_open)
"""


@pytest.mark.parametrize("chain", ["", "zip://t/a.csv::"])
def test_forked_and_spawned_processes(server, chain):
    server.set(body=zipped(a=TEXT) if chain else TEXT)
    done = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING, chain + server.url],
        capture_output=True,
        text=True,
        env=os.environ | {"FEEDLINE_RETRIES": "0"},
    )
    assert (done.stderr, done.stdout) == ("", f"{len(TEXT)}\n")


def test_a_download_goes_on_from_the_byte_reached_and_reports_progress(server):
    server.then({"cut": 1000}, {"status": 429}, {"cut": 200_000})
    target, seen = io.BytesIO(), []
    download(server.url, target, has_checksum=True, progress=lambda *now: seen.append(now))
    assert target.getvalue() == TEXT and seen[-1] == (len(TEXT), len(TEXT))
    assert server.offsets() == [0, 1000, 1000, 201_000]


def sizes(source):
    class Sizes(DatasetBuilder):
        schema, splits, sources = {"v": np.int64}, ("train",), {"t": source}

        def generate(self, split, files):
            yield {"v": files["t"].stat().st_size}

    return Sizes


def test_the_catalog_keeps_the_bytes_as_sent_and_no_secret(server, tmp_path):
    packed = gzip.compress(TEXT, 1)
    source = Download(f"{server.url}/t.gz?sig={SECRET}%2F", hashlib.sha256(packed).hexdigest())
    server.set(status=403)
    with pytest.raises(DownloadError, match="403") as caught:
        load(sizes(source), "train", data_dir=tmp_path)
    assert SECRET not in whole_story(caught.value) + repr(source)

    server.set(status=200, body=packed, headers={"Content-Encoding": "gzip"}, cut=50_000)
    assert values(load(sizes(source), "train", data_dir=tmp_path)) == [len(packed)]
    assert server.requests[-1].path == f"/t.gz?sig={SECRET}%2F"
    for path in filter(os.path.isfile, tmp_path.rglob("*")):
        assert SECRET.encode() not in path.read_bytes() + bytes(path)
