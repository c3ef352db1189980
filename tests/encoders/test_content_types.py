import pickle
import subprocess
import sys

import numpy as np
import pytest

from feedline import encoders
from feedline.encoders import decode, encode
from feedline.encoders.errors import ClientError, CodecError, UnsupportedFormatError

PLUGIN = """
def encode(array): return " ".join(map(str, array))
def decode(body): return [int(word) for word in body.split()]
"""


@pytest.mark.parametrize("name", sorted(encoders.encoders_map))
@pytest.mark.parametrize("spelling", ["{}", " {} ;q=1", '{}; Charset="UTF-8"', "{};charset=utf-16"])
def test_case_and_parameters_do_not_matter(name, spelling):
    content_type, array = spelling.format(name.upper()), np.array([[1.5, 2], [3, 4]])
    np.testing.assert_array_equal(decode(encode(array, content_type), content_type), array)


def test_a_charset_is_applied():
    latin = "text/csv; charset=ISO-8859-1"
    assert encode(["é"], latin) == b"\xe9\n" and encode(["é"], "text/csv; charset=utf8") == "é\n"
    assert decode(b"\xe9", latin).tolist() == decode("é", latin).tolist() == ["é"]
    assert decode(b"\xe9", latin, {"a": str})["a"].tolist() == ["é"]
    assert decode(b'["\x80"]', "application/json; charset=windows-1252").tolist() == ["€"]
    with pytest.raises(ClientError, match="cannot be written"):
        encode(["€"], latin)


@pytest.mark.parametrize("charset", ["nonsense", "zlib", "punycode", "unicode_escape", "\0"])
def test_only_charsets_are_charsets(charset):
    with pytest.raises(ClientError, match="not a known charset"):
        decode(b"1", f"text/csv; charset={charset}")


@pytest.mark.parametrize("content_type", ["application/octet-stream", "*/*", "", None])
def test_an_unknown_type_is_refused(content_type):
    for function in (encode, decode):
        with pytest.raises(UnsupportedFormatError, match="not supported") as caught:
            function(b"1", content_type)
        assert str(pickle.loads(pickle.dumps(caught.value))) == caught.value.message


def test_the_maps_take_new_types_and_their_errors_pass(monkeypatch):
    monkeypatch.setitem(encoders.decoders_map, "text/Mine", {"a": 1}.__getitem__)
    assert decode("a", "TEXT/mine; v=2") == 1
    with pytest.raises(KeyError):
        decode("b", "text/mine")


def test_plugins(tmp_path, monkeypatch):
    (tmp_path / "spaced_codec.py").write_text(PLUGIN)
    for package, entries in {
        "one": "text/X-Spaced = spaced_codec\ntext/x-broken = absent\ntext/x-twice = spaced_codec",
        "two": "text/x-twice = json",
    }.items():
        (info := tmp_path / f"{package}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[feedline.codecs]\n{entries}\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CodecError, match="of one is broken"):
        decode("1", "text/x-broken")
    with pytest.raises(CodecError, match="one and two"):
        decode("1", "text/x-twice")
    assert encode([1, 2], "text/x-spaced") == "1 2"
    assert decode("1 2".encode("utf-16"), "text/x-spaced; charset=utf-16") == [1, 2]
    assert decode("1 2", "text/x-spaced", {"n": np.int8})["n"].dtype == np.int8


def test_nothing_heavy_is_imported():
    script = """
import sys
from feedline import encoders
for name in encoders.encoders_map:
    encoders.decode(encoders.encode([[1, 2]], name), name, {"a": int, "b": int})
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"scipy", "pandas", "feedline.core", "google.protobuf"} & set(loaded)
