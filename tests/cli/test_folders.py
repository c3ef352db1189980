"""The options that choose a folder's files."""

from pathlib import Path

import pytest

from feedline.core import read


@pytest.fixture
def reviews(feedline):
    for name, stars in {"train/year=2024": 5, "test/year=2025": 1}.items():
        Path("reviews", name).mkdir(parents=True)
        Path("reviews", name, "0.csv").write_text(f"stars,text\n{stars},fine\n")
    return "reviews"


def test_a_split_is_chosen_with_an_option(feedline, reviews):
    assert '-o "split=..."' in feedline("head", reviews).error
    assert "2025" in feedline("head", reviews, "-o", "split=test").out

    report = feedline("inspect", reviews, "-o", "split=test", "--json").json
    names = {}
    exec(report["code"], names)
    assert report["rows"] == 1 and names["ds"].to_arrays()["stars"].tolist() == [1]

    assert feedline("convert", reviews, "out.csv", "-o", "split=train").code == 0
    rows = read("out.csv").to_arrays()
    assert (rows["stars"].tolist(), rows["year"].tolist()) == ([5], [2024])


@pytest.mark.parametrize("command", ["head", "inspect"])
def test_storage_options_reach_the_listing_and_are_not_shown(feedline, reviews, command):
    fsspec = pytest.importorskip("fsspec")

    class Guarded(fsspec.get_filesystem_class("file")):
        protocol = "guarded"

        def __init__(self, token=None, **options):
            if token != "s3cret":
                raise PermissionError("no token")
            super().__init__(**options)

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("guarded://"))

    fsspec.register_implementation("guarded", Guarded, clobber=True)
    arguments = [command, f"guarded://{Path(reviews).absolute()}", "-o", "split=test"]
    assert "no token" in feedline(*arguments).error
    result = feedline(*arguments, "-o", "storage_options={'token': 's3cret'}")
    assert result.code == 0 and "2025" in result.out and "s3cret" not in result.out + result.err
