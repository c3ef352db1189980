import os

from feedline.core.files import read_files


def test_plain_files_are_read_and_all_else_is_left_to_the_caller(tmp_path):
    contents = {"one": b"1", "é": bytes(range(256)) * 999, "empty": b""}
    for name, data in contents.items():
        (tmp_path / name).write_bytes(data)
    os.mkfifo(tmp_path / "pipe")
    names = [*contents, "pipe", "absent", ".", "one\0more"]
    found = read_files(f"{tmp_path}/{name}" for name in names)
    assert found == [contents["one"], contents["é"], *[None] * 5]
