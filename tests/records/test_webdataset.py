"""WebDataset shards, against tarfile and the webdataset library."""

import gzip
import io
import json
import pickle
import shutil
import subprocess
import tarfile

import numpy as np
import pytest
from PIL import Image as Pillow

from feedline.core import read
from feedline.core.extend import Store, source_of
from feedline.mocking import check_source
from feedline.records import _files, read_webdataset
from feedline.records._format import Scanner
from feedline.records._shards import find_shards
from feedline.schema import Bytes, ClassLabel, DataError, Image, Json, Tensor, Text

STORED = ["a.tar", "a.tar.gz"]


def archive(members, format=tarfile.PAX_FORMAT):
    """`members` are names with their contents, or with the attributes of a special member."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=format) as tar:
        for name, contents in members.items() if isinstance(members, dict) else members:
            member = tarfile.TarInfo(name)
            if isinstance(contents, dict):
                for attribute, value in contents.items():
                    setattr(member, attribute, value)
                contents = b""
            member.size = len(contents)
            tar.addfile(member, io.BytesIO(contents))
    return buffer.getvalue()


def numbered(start, stop):
    fields = {"cls": "{}", "txt": "text {} é"}
    return {
        f"{n:05}.{f}": text.format(n).encode()
        for n in range(start, stop)
        for f, text in fields.items()
    }


@pytest.fixture
def shard(tmp_path):
    def make(members, name="a.tar"):
        data = members if isinstance(members, bytes) else archive(members)
        (tmp_path / name).write_bytes(gzip.compress(data, 1) if name.endswith("gz") else data)
        return tmp_path / name

    return make


def lists(dataset):
    return {name: column.tolist() for name, column in dataset.to_arrays().items()}


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz"])
def test_shards_that_the_library_writes(tmp_path, suffix):
    webdataset = pytest.importorskip("webdataset")
    rng = np.random.default_rng(0)
    with webdataset.ShardWriter(f"{tmp_path}/a-%03d{suffix}", maxcount=7, verbose=0) as writer:
        for n in range(20):
            pixels = rng.integers(0, 256, (9 + n, 12, 3), np.uint8)
            meta = {"id": n, "tags": [{"a": None}] * (n % 3)} if n % 2 else [n]
            writer.write(
                {"__key__": f"pets/é{n}", "jpg": pixels, "seg.png": pixels[..., 0], "cls": n}
                | {"txt": f"a\n{n} ", "json": meta, "npy": rng.random((n, 2), np.float32)}
            )
    pattern = f"{tmp_path}/a-{{000..002}}{suffix}"
    wanted = list(webdataset.WebDataset(pattern, shardshuffle=False).decode("rgb8"))
    rows = read(pattern)
    assert isinstance(rows.schema["jpg"], Image) and rows.schema["json"] == Json()
    assert rows.schema["npy"] == Tensor((None, 2), np.float32)
    assert set(rows.schema) == {"__key__", "cls", "jpg", "json", "npy", "seg.png", "txt"}
    for got, sample in zip(rows, wanted, strict=True):
        assert got.pop("json") == sample["json"]
        for name, value in got.items():
            np.testing.assert_array_equal(value, sample[name])


@pytest.mark.parametrize("name", STORED)
@pytest.mark.parametrize("format", ["USTAR", "GNU", "PAX"])
def test_names_and_contents_are_those_that_tarfile_reads(shard, monkeypatch, name, format):
    monkeypatch.setattr(_files, "_PIECE_BYTES", 700)
    rng, members = np.random.default_rng(0), {}
    for n in range(60):
        folder = "/".join(["v1.2", *["földer" * 3] * (n % 7)])
        stem = f"{n}" + "x" * (0 if format == "USTAR" else 9 * n)
        for field in ("left.BIN", "raw")[:: 1 if n % 2 else -1]:
            members[f"{folder}/{stem}.{field}"] = rng.bytes(rng.choice([0, 1, 511, 512, 513, 3000]))
    path = shard(archive(members, getattr(tarfile, f"{format}_FORMAT")), name)
    with tarfile.open(path) as tar:
        wanted = {member.name: tar.extractfile(member).read() for member in tar}
    got = {}
    for row in read(path):
        got[f"{row['__key__']}.left.BIN"] = row["left.bin"]
        got[f"{row['__key__']}.raw"] = row["raw"]
    assert got == wanted == members


@pytest.mark.skipif(not shutil.which("tar"), reason="there is no tar command")
def test_a_folder_that_the_tar_command_packed(tmp_path):
    (tmp_path / "d").mkdir()
    names = [f"d/{key}.cls" for key in ("a", "b" * 150)]
    for number, name in enumerate(names):
        (tmp_path / name).write_text(f"{number}\n")
    subprocess.run(["tar", "czf", "a.tgz", *names], cwd=tmp_path, check=True)
    assert lists(read(tmp_path / "a.tgz")) == {"__key__": [n[:-4] for n in names], "cls": [0, 1]}


def test_sizes_that_do_not_fit_the_header(shard):
    data = bytearray(archive({"a.txt": b"abc"}, tarfile.GNU_FORMAT))
    data[124:136], data[148:156] = b"\x80" + (3).to_bytes(11), b" " * 8
    data[148:155] = b"%06o\0" % sum(data[:512])
    assert lists(read(shard(bytes(data))))["txt"] == ["abc"]
    member = tarfile.TarInfo("a.txt")
    member.pax_headers = {"size": "3"}
    assert lists(read(shard(member.tobuf() + b"abc".ljust(1536, b"\0"))))["txt"] == ["abc"]


@pytest.mark.parametrize("name", STORED)
def test_what_is_no_sample_is_passed_over(shard, monkeypatch, name):
    monkeypatch.setattr(_files, "_PIECE_BYTES", 512)
    first = {"d.1": {"type": tarfile.DIRTYPE}, "README": b"x", "__meta__/a.json": b"x"}
    first |= {"d.1/._a.cls": b"x", "d.1/a.cls": b"1", "d.1/._a.txt": b"x", "d.1/a.txt": b"a"}
    first |= {"d.1/.DS_Store": b"x", "__MACOSX/d.1/._b.cls": b"x"}
    first |= {"link.txt": {"type": tarfile.SYMTYPE, "linkname": "d.1/a.txt"}}
    joined = archive(first) + archive({}) + archive({"b.cls": b"2", "b.txt": b"b"})  # as by `cat`
    wanted = {"__key__": ["d.1/a", "b"], "cls": [1, 2], "txt": ["a", "b"]}
    assert lists(read(shard(joined, name))) == wanted


@pytest.mark.parametrize("name", STORED)
def test_what_is_past_a_limit_is_refused(shard, name, monkeypatch):
    huge = tarfile.TarInfo("a.bin")
    huge.size = 2**31 + 1
    with pytest.raises(DataError, match="at byte 0 is larger than the limit of 2,147,483,648"):
        read(shard(huge.tobuf() + bytes(2048), name))
    for format in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        with pytest.raises(DataError, match="longer than the limit of 1 MiB"):
            read(shard(archive({"k" * 2**20 + ".txt": b""}, format), name))
    monkeypatch.setattr(Scanner, "largest", 30_000)
    monkeypatch.setattr(_files, "_PIECE_BYTES", 5000)
    half = bytes(16_000)
    assert len(read(shard({"a.x": half, "b.x": half, "c.x": half}, name))) == 3
    with pytest.raises(DataError, match="at byte 1,024 is larger than the limit of 30,000"):
        read(shard({"a.x": b"1", "b.x": half, "b.y": half, "c.x": b"1"}, name))


@pytest.mark.parametrize("name", STORED)
def test_every_cut_and_damaged_header_raises(shard, name):
    data = archive(numbered(0, 3), tarfile.GNU_FORMAT)
    for size in (0, 100, 512, 513, 1024, 2048, 2100, 6 * 1024):
        with pytest.raises(DataError, match=f"{name}: the archive is cut off"):
            read(shard(data[:size], name)).to_arrays()
    for damaged in (data[:2050] + b"x" + data[2051:], data[:2048] + bytes(512) + data[2560:]):
        with pytest.raises(DataError, match=f"{name}: the archive is damaged"):
            read(shard(damaged, name)).to_arrays()
    with pytest.raises(DataError, match="not a tar archive"):
        read(shard(b"some text\n" * 100, name))
    with pytest.raises(DataError, match="holds no samples"):
        read(shard({"README": b""}, name))


@pytest.mark.parametrize("name", STORED)
@pytest.mark.parametrize(
    ("members", "problem"),
    [
        ([("a.txt", b""), ("a.TXT", b"")], "'a' has one of its fields twice"),
        ([("a.txt", b""), ("b.txt", b""), ("a.cls", b"1")], "'a' are not next to each other"),
        ([("a.txt", b""), ("b.txt", {"type": tarfile.LNKTYPE})], "'b.txt' is a hard link"),
        ([("a.txt", {"pax_headers": {"GNU.sparse.major": "1"}})], "is a sparse file"),
        ([("a.cls", b"1"), ("b.cls", b"cat")], "sample 1: 'b.cls' is not Tensor"),
        ([("a.cls", b"1"), ("b.cls", b"")], "sample 1: 'b.cls' is not Tensor"),
        ([("a.txt", b"\xc3"), ("b.txt", b"\xa9")], "sample 0: 'a.txt' .* not valid UTF-8"),
        ([("a.json", b"1"), ("b.json", b"{")], "sample 1: 'b.json' .* not JSON"),
        ([("a.npy", b"x")], "field 'npy': .* not an NPY"),
        ([("a.jpg", b"x")], "sample 0: column 'jpg'"),
    ],
)
def test_a_bad_sample_is_named(shard, name, members, problem):
    with pytest.raises(DataError, match=f"{name}.*{problem}"):
        read(shard(members, name), defaults={"txt": ""}).to_arrays()


@pytest.mark.parametrize("name", STORED)
def test_missing_and_extra_fields(shard, name):
    members = numbered(0, 1100) | {"01099.extra.txt": b"late"}
    del members["00002.cls"]
    path = shard(members, name)
    with pytest.raises(DataError, match=f"{name}, sample 2: '00002' lacks the field 'cls'"):
        read(path).to_arrays()
    with pytest.raises(DataError, match=r"sample 1099: '01099' has a field that .*'extra\.txt'"):
        read(path, defaults={"cls": -1}).to_arrays()
    rows = lists(read(path, defaults={"cls": -1, "extra.txt": ""}))
    assert rows["cls"][:4] == [0, 1, -1, 3] and rows["extra.txt"][-2:] == ["", "late"]
    assert list(lists(read(path, columns=["txt"]))) == ["txt"]
    with pytest.raises(KeyError, match="Did you mean 'txt'"):
        read(path, columns=["text"])


def test_declared_types(shard):
    Pillow.new("L", (3, 2), 7).save(png := io.BytesIO(), "png")
    sample = {"a.cls": b"dog\n", "a.json": b"[1, 2]", "a.mask": png.getvalue(), "a.w": b"0.5"}
    path = shard(sample | {"a.png": png.getvalue(), "a.npy": npy([1, 2]), "a.id": b"x7"})
    types = {"cls": ClassLabel(["cat", "dog"]), "json": Tensor((2,), np.int8), "w": np.float32}
    types |= {"mask": Image((2, 3, 1)), "png": Bytes(), "npy": Tensor((2,), float), "id": Text()}
    assert lists(read(path, types=types)) == {
        "__key__": ["a"], "cls": [1], "id": ["x7"], "json": [[1, 2]], "mask": [[[[7]] * 3] * 2],
        "npy": [[1.0, 2.0]], "png": [png.getvalue()], "w": [0.5],
    }  # fmt: skip


def test_defaults_for_images_and_arrays(shard):
    Pillow.new("RGB", (1, 1), (1, 2, 3)).save(png := io.BytesIO(), "png")
    path = shard({"a.png": png.getvalue(), "a.npy": npy([1]), "b.npy": npy([2, 3]), "c.txt": b"c"})
    defaults = {"png": np.zeros((1, 1, 3), np.uint8), "npy": [], "txt": ""}
    rows = lists(read(path, defaults=defaults))
    assert rows["png"] == [[[[1, 2, 3]]], [[[0, 0, 0]]], [[[0, 0, 0]]]]
    assert rows["npy"] == [[1], [2, 3], []]


def test_a_sampled_dtype_rounds_no_later_array(shard):
    members = {f"{n}.npy": npy(np.float32([n])) for n in range(1000)} | {"z.npy": npy([0.1])}
    with pytest.raises(DataError, match=r"sample 1000: 'z\.npy'"):
        read(shard(members)).to_arrays()


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was run",)


def test_nothing_is_unpickled_or_run(shard, tmp_path):
    members = dict.fromkeys(["a.pkl", "a.pyd", "a.pth"], pickle.dumps(Trap()))
    members["a.npy"] = npy(np.array([Trap()]))
    (row,) = read(path := shard(members))
    assert {name: row[name[2:]] for name in members} == members
    with pytest.raises(DataError, match="pickled objects"):
        read(path, types={"npy": Tensor((1,), int)}).to_arrays()
    with pytest.raises(DataError, match="shell command"):
        read(f"pipe:touch {tmp_path}/ran; cat a.tar")
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def layouts(shard, tmp_path):
    """The same shards, plain, compressed and remote."""
    memory = pytest.importorskip("fsspec").filesystem("memory")
    for number, (start, stop) in enumerate([(0, 30), (30, 30), (30, 41), (41, 100), (100, 120)]):
        data = archive(numbered(start, stop))
        shard(data, f"a-{number + 8:02}.tar"), shard(data, f"a-{number + 8:02}.tgz")
        memory.pipe(f"/shards/a-{number + 8:02}.tar", data)
    stems = [f"{tmp_path}/a-{{08..12}}.{suffix}" for suffix in ("tar", "tgz")]
    yield [*stems, "memory://shards/a-{08,09,10,11,12}.tar"]
    memory.rm("/shards", recursive=True)


def test_the_contract_of_a_source(layouts):
    keys = [f"{n:05}" for n in range(120)]
    expected = {"__key__": keys, "cls": np.arange(120), "txt": [f"text {n} é" for n in range(120)]}
    for pattern in layouts:
        check_source(lambda p=pattern: source_of(read_webdataset(p)), expected=expected)


@pytest.mark.parametrize("chunks", [None, 2])
def test_a_shuffle_is_the_same_however_shards_are_stored(layouts, chunks):
    orders = [lists(read(each).shuffle(seed=3, chunks=chunks))["cls"] for each in layouts]
    assert orders[0] == orders[1] == orders[2] != sorted(orders[0]) == list(range(120))


def test_shards_are_scanned_only_when_needed_and_an_index_keeps_that(
    layouts, tmp_path, monkeypatch
):
    scanned, scan = [], _files.RecordFiles._scan
    monkeypatch.setattr(
        _files.RecordFiles,
        "_scan",
        lambda self, number: scanned.append(number) or scan(self, number),
    )
    assert len(lists(read(layouts[1]))["cls"]) == 120 and not scanned
    assert lists(read(layouts[0]).take(2))["cls"] == [0, 1] and scanned == [0]
    for pattern in layouts[:2]:
        for wanted in (5, 0):
            scanned.clear()
            rows = read(pattern, index=tmp_path / "index").shuffle(seed=1, chunks=1)
            assert sorted(lists(rows)["cls"]) == list(range(120)) and len(scanned) == wanted


def test_the_first_version_of_a_saved_index(shard, tmp_path):
    """Each file has its count and its size, and a plain one also the bounds of its samples."""
    assert len(read(shard(numbered(0, 2)), index=tmp_path / "plain")) == 2
    (folder,) = (tmp_path / "plain").glob("records-*")
    table = Store(folder).open()
    assert table.gather(np.arange(3), ["bound"])["bound"].tolist() == [0, 2048, 10240]
    assert table.notes["totals"] == [[2, 10240]] and table.notes["version"] == 1
    assert len(read(shard(numbered(0, 2), "a.tgz"), index=tmp_path / "packed")) == 2
    (folder,) = (tmp_path / "packed").glob("survey-*")
    assert Store(folder).open().gather(np.arange(1), ["fact"])["fact"][0] == b"[2, 10240]"


def test_a_saved_index_follows_the_files(shard, tmp_path):
    for count in (3, 0, 4):
        paths = [shard(numbered(0, count)), shard(numbered(7, 9), "b.tar")]
        rows = pickle.loads(pickle.dumps(read(paths, index=tmp_path / "index")))
        assert lists(rows)["cls"] == [*range(count), 7, 8]
    rows.cache(tmp_path / "cache").to_arrays()
    with pytest.raises(FileExistsError, match="holds a cache"):
        len(read(paths, index=tmp_path / "cache"))


def test_braces_cost_a_store_no_more_requests_than_a_pattern(monkeypatch):
    memory = pytest.importorskip("fsspec").filesystem("memory")
    for number in range(40):
        memory.pipe(f"/shards/a-{number}.tar", archive(numbered(number, number + 1)))
    asked, info = [], type(memory).info
    monkeypatch.setattr(
        type(memory), "info", lambda self, path, **more: asked.append(path) or info(self, path)
    )
    requests = []
    for names in ("*", "{0..39}"):
        asked.clear()
        assert len(find_shards(f"memory://shards/a-{names}.tar", [".tar"], None, None)) == 40
        requests.append(len(asked))
    assert requests[0] == requests[1]
    assert lists(read("memory://shards/a-{30..2}.tar"))["cls"] == list(range(30, 1, -1))
    with pytest.raises(FileNotFoundError, match=r"a-40\.tar"):
        read("memory://shards/a-{30..41}.tar")
    memory.rm("/shards", recursive=True)


@pytest.mark.parametrize("has_gap", [False, True])
def test_packing_with_an_index_follows_the_defaults(shard, tmp_path, has_gap):
    members = {"a.npy": npy(np.arange(3)), "b.npy": npy(np.arange(2))}
    path = shard(members | ({"c.cls": b"1"} if has_gap else {}), "a.tgz")
    for default in ([7], [7, 8, 9]):
        options = {"columns": "npy", "defaults": {"npy": default} if has_gap else {}}
        packs = [
            lists(read(path, index=index, **options).pack("npy", 4).shuffle(seed=0, chunks=1))
            for index in (None, tmp_path / "index")
        ]
        assert packs[0] == packs[1]


def test_a_cache_follows_the_defaults(shard, tmp_path):
    path = shard({"a.cls": b"1", "b.json": json.dumps({"k": 1}).encode()})
    for default in (7, 8):
        rows = read(path, defaults={"cls": default, "json": None}).cache(tmp_path / "cache")
        assert lists(rows)["cls"] == [1, default] and lists(rows)["json"] == [None, {"k": 1}]


def image_file(pixels, format):
    image = Pillow.fromarray(pixels)
    if format == "ppm" and pixels.dtype == np.uint16:
        image = image.convert("I")  # Older releases of Pillow write 16 bits only from this mode.
    image.save(buffer := io.BytesIO(), format)
    return buffer.getvalue()


@pytest.mark.parametrize(("suffix", "format"), [("png", "png"), ("tif", "tiff"), ("pgm", "ppm")])
def test_sixteen_bits_are_kept(shard, suffix, format):
    deep, usual = image_file(np.uint16([[1000, 3]]), format), image_file(np.uint8([[7]]), format)
    assert lists(read(shard({f"a.{suffix}": deep})))[suffix] == [[[[1000], [3]]]]
    mixed = read(shard({f"a.{suffix}": deep, f"b.{suffix}": usual}))
    assert mixed.schema[suffix] == Image(upright=True)


def test_a_column_takes_the_first_field_that_a_sample_has(shard):
    one, two = image_file(np.uint8([[1]]), "bmp"), image_file(np.uint8([[2]]), "png")
    path = shard({"a.png": two, "b.bmp": one, "c.png": two, "c.bmp": one, "d.cls": b"1"})
    with pytest.raises(DataError, match="'d' lacks the field 'bmp;png;gif'"):
        read(path, columns="bmp;png;gif").to_arrays()
    rows = read(path, columns="bmp;png", defaults={"bmp;png": np.zeros((1, 1, 3), np.uint8)})
    assert [row["bmp;png"].max() for row in rows] == [2, 1, 1, 0]
    with pytest.raises(ValueError, match="each field only once"):
        read(path, columns=["png", "bmp;png"])


def test_byte_order_marks_typed_keys_and_arrays_of_text(shard):
    texts = {"cls": "3\r\n", "json": "[1]", "txt": "\uff21"}
    members = {f"12.{field}": text.encode("utf-8-sig") for field, text in texts.items()}
    rows = read(shard(members | {"12.npy": npy(np.array(["ab", "c"]))}), types={"__key__": int})
    wanted = {"cls": [3], "json": [[1]], "npy": [["ab", "c"]], "txt": ["\uff21"]}
    assert lists(rows) == {"__key__": [12], **wanted}


def test_braces(shard, tmp_path):
    assert len(read(shard(numbered(0, 2), "{1..2}.tar"))) == 2
    shard(numbered(0, 1), "9.tar"), shard(numbered(1, 2), "10.tar")
    assert lists(read(tmp_path / "{10..9}.tar"))["cls"] == [1, 0]
    with pytest.raises(FileNotFoundError, match=r"11\.tar"):
        read(tmp_path / "{9..11}.tar")
    with pytest.raises(DataError, match="more than 1,000,000 files"):
        read(tmp_path / "{0..99999999999}.tar")
    with pytest.raises(DataError, match="more than 1,000,000 files"):
        read("{0..999999}" * 300 + ".tar")
