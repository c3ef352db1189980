"""Parquet and Arrow files on a web server that answers range requests."""

import io
import itertools
import pickle
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
pytest.importorskip("aiohttp")

from feedline.core import FileChangedError, read  # noqa: E402
from feedline.core.files import _failures  # noqa: E402

ROWS = 160_000
TABLE = pa.table({"id": np.arange(ROWS), "x": np.random.default_rng(0).random(ROWS)})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, body = self.server, self.server.body
        headers = {"Accept-Ranges": "bytes", "ETag": next(server.tags)}
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        mishap = next(server.mishaps, None)
        if is_part := asked and mishap != "whole":
            start, stop = int(asked[1]), int(asked[2] or len(body) - 1) + 1
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(body)}"
            body = body[start:stop]
        server.sizes.append(len(body))
        self.send_response_only(503 if mishap == "busy" else 206 if is_part else 200)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if mishap == "cut" else body)


@pytest.fixture(params=["parquet", "arrow", "arrows"])
def server(request, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(_failures, "pause", lambda seconds: None)
    file = io.BytesIO()
    if request.param == "parquet":
        pq.write_table(TABLE, file, ROWS // 16)
    else:
        new = pa.ipc.new_file if request.param == "arrow" else pa.ipc.new_stream
        with new(file, TABLE.schema) as writer:
            writer.write_table(TABLE, ROWS // 16)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.url = f"http://127.0.0.1:{running.server_port}/a.{request.param}"
        running.body, running.sizes = file.getvalue(), []
        running.tags, running.mishaps = itertools.repeat('"1"'), iter([])
        running.handle_error = lambda *_: None  # A reader hangs up once it has seen enough.
        threading.Thread(target=running.serve_forever, args=[0.005], daemon=True).start()
        yield running
        running.shutdown()


def is_whole(ds):
    return pa.table(ds.to_arrays()).equals(TABLE)


def test_each_rank_fetches_its_share(server):
    ds, ids = read(server.url), []
    assert sum(server.sizes[1:]) < 20_000  # The first reply is dropped after its first block.
    for rank in range(4):
        server.sizes.clear()
        own = pickle.loads(pickle.dumps(ds)).shuffle(chunks=4).shard(4, rank)
        ids += own.to_arrays()["id"].tolist()
        assert sum(server.sizes) < 0.35 * len(server.body)
    assert sorted(ids) == list(range(ROWS))


def test_failures_and_ignored_ranges_change_no_row(server):
    ds = read(server.url)
    server.mishaps = iter(["cut", "busy", None, "whole", "cut", "cut", None] * 3)
    assert is_whole(ds)


def test_another_version_of_the_same_size_is_refused(server):
    ds = read(server.url)
    server.tags = itertools.repeat('"2"')
    with pytest.raises(FileChangedError):
        ds.to_arrays()


@pytest.mark.parametrize("cause", ["no validator", "new validators", "no ranges", "signature"])
def test_a_file_is_copied_where_ranges_cannot_be_relied_on(server, cause):
    if cause == "no ranges":
        server.mishaps = itertools.repeat("whole")
    elif cause != "signature":
        server.tags = itertools.count() if cause == "new validators" else itertools.repeat(None)
    ds = read(server.url + "?X-Amz-Signature=a" * (cause == "signature"))
    server.sizes.clear()
    assert is_whole(ds) and not server.sizes
