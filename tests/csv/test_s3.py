"""Reading from moto's S3 server, directly and through a relay that drops its connections."""

import gzip
import os
import select
import socket
import socketserver
import threading
import traceback

import pytest

from feedline.core import FileChangedError
from feedline.core.files import find_files
from feedline.csv import read_csv

s3fs = pytest.importorskip("s3fs")
moto_server = pytest.importorskip("moto.server")

VALUES = list(range(200_000))
TEXT = ("v\n" + "".join(f"{v}\n" for v in VALUES)).encode()


def options(port):
    return {
        "key": "test",
        "secret": "test",
        "endpoint_url": f"http://127.0.0.1:{port}",
        "client_kwargs": {"region_name": "eu-west-1"},
    }


@pytest.fixture(scope="module")
def port():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = moto_server.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        port = server.get_host_and_port()[1]
        files = s3fs.S3FileSystem(**options(port))
        files.mkdir("bucket")
        files.pipe({"bucket/t/a.csv": TEXT, "bucket/t/b.csv.gz": gzip.compress(TEXT, 1)})
        yield port
        server.stop()


@pytest.mark.parametrize("url", ["s3://bucket/t", "s3://bucket/t/*.csv*"])
def test_folders_and_patterns(port, url):
    assert read_csv(url, storage_options=options(port)).to_arrays()["v"].tolist() == VALUES * 2


def test_a_missing_or_replaced_object(port):
    with pytest.raises(FileNotFoundError):
        read_csv("s3://bucket/absent.csv", storage_options=options(port))
    files = s3fs.S3FileSystem(**options(port))
    files.pipe("bucket/changing.csv", b"v\n1\n")
    ds = read_csv("s3://bucket/changing.csv", storage_options=options(port))
    files.pipe("bucket/changing.csv", b"v\n2\n")
    with pytest.raises(FileChangedError):
        list(ds)


@pytest.mark.parametrize("password", ["open" + "sesame", "open/" + "sesame"])
def test_credentials_in_a_url_are_not_shown(port, password):
    with pytest.raises(OSError) as caught:
        read_csv(f"s3://key:{password}@bucket/t/a.csv", storage_options=options(port))
    assert password not in "".join(traceback.format_exception(caught.value))


def test_an_object_that_is_replaced_during_a_pass(port):
    files = s3fs.S3FileSystem(**options(port))
    files.pipe("bucket/long.csv", TEXT)
    small_blocks = options(port) | {"default_block_size": 100_000}
    (source,) = find_files("s3://bucket/long.csv", [".csv"], None, small_blocks)
    pieces = source.pieces(50_000)
    received = next(pieces)
    files.pipe("bucket/long.csv", TEXT.replace(b"1", b"2"))
    with pytest.raises(FileChangedError):
        for piece in pieces:
            received += piece
    assert TEXT.startswith(received)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_reads_and_so_does_its_parent(port):
    ds = read_csv("s3://bucket/t/a.csv", storage_options=options(port))
    if not (child := os.fork()):
        try:
            os._exit(ds.to_arrays()["v"].tolist() != VALUES)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert ds.to_arrays()["v"].tolist() == VALUES


@pytest.mark.parametrize("drops", [1, 2, 1000])
def test_a_dropped_connection_is_retried_or_named(port, drops, monkeypatch):
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    monkeypatch.setenv("FEEDLINE_RETRIES", "2")
    dropped = []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                sent = 0
                while data := (ready := select.select([self.request, upstream], [], [])[0][0]).recv(
                    9999
                ):
                    (self.request if ready is upstream else upstream).sendall(data)
                    if (sent := sent + len(data)) > len(TEXT) // 2 and len(dropped) < drops:
                        dropped.append(True)
                        return

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()

        def read():
            through = options(relay.server_address[1])
            return (
                read_csv("s3://bucket/t/a.csv", storage_options=through).to_arrays()["v"].tolist()
            )

        try:
            if drops < 1000:
                assert read() == VALUES and len(dropped) == drops
            else:
                with pytest.raises(ValueError, match=r"t/a\.csv is cut off"):
                    read()
        finally:
            relay.shutdown()
