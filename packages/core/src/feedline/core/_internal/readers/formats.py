"""Which source plugin a path calls for, and whether it has the options asked of it."""

import errno
import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

from feedline.core._internal.overrides import current_override
from feedline.core._internal.plugins.installed import (
    PROVIDERS,
    Plugin,
    choose_plugin,
    format_options,
    installed_plugins,
    unknown_format,
)
from feedline.core._internal.plugins.suffixes import format_of_name
from feedline.core._internal.store.manifest import is_cache
from feedline.core.errors import FormatError, MissingFileError, PluginError
from feedline.core.files import Paths, listed, redacted
from feedline.core.files._hugging_face import declared_data
from feedline.core.files._inputs import name_of
from feedline.core.files._listing import open_tree
from feedline.core.files._names import is_description
from feedline.core.files._trees import Entry, has_wildcard, is_url
from feedline.core.files._walking import Walker, only_files, only_folders
from feedline.schema.errors import listing

_SCHEME = re.compile(r"([a-zA-Z][\w+.-]+)://")
_SAMPLED_FOLDERS = 64
# Archives, descriptions and notes lie beside other data, so they count last, in this order.
_LAST_RESORTS = ({"tar", "tgz"}, {"json"}, {"txt"})
_IMAGE_METADATA = {"metadata.csv", "metadata.jsonl"}


def find_source(
    path: Paths, format: str | None = None, storage_options: Mapping[str, Any] | None = None
) -> Plugin:
    """Return the plugin that `read` would use. No plugin is imported.

    Args:
        path: As for `read`.
        format: As for `read`.
        storage_options: Passed to fsspec to list a remote folder. While data is mocked, no remote
            folder is listed unless they are given.
    """
    texts = [name_of(each) if hasattr(each, "read") else os.fsdecode(each) for each in listed(path)]
    plugins, what = installed_plugins(), redacted(texts[0])
    if format == "tfrecord" and len(texts) == 1 and _is_tfds_folder(texts[0], plugins):
        format = "tfds"
    if format is not None:
        return choose_plugin(plugins, format, what)
    names = sorted({name for text in texts for name in _formats(text, plugins, storage_options)})
    found = {(plugin := choose_plugin(plugins, name, what)).target: plugin for name in names}
    if len(found) > 1:
        options = format_options(plugin.name for plugin in found.values())
        what += " and the rest" if len(texts) > 1 else ""
        raise FormatError(
            f"{what}: the files are of several kinds. Name "
            f"those of one kind with a pattern, or pass {options}."
        )
    return next(iter(found.values()))


def _is_tfds_folder(text: str, plugins: list[Plugin]) -> bool:
    with suppress(FormatError, MissingFileError):
        return not is_url(text) and _formats(text, plugins, None) == {"tfds"}
    return False


def _formats(text: str, plugins: list[Plugin], options: Mapping[str, Any] | None) -> set[str]:
    """Return the entries that one path calls for. They need not be installed."""
    own = {plugin.name for plugin in plugins}
    known, name = own | PROVIDERS.keys(), os.path.expanduser(text.removeprefix("file://"))
    can_list = not name.startswith("<")  # It is an open file.
    if is_url(text) and (url := _SCHEME.search(text)):
        if (scheme := url[1].lower()) in own and not url.start():
            return {scheme}
        name = text[url.start() :].split("::")[0]
        if scheme.startswith("http"):
            name, can_list = re.split("[?#]", name)[0], False
        elif options is None and current_override() is not None:
            can_list = False
    elif "cache" in own and is_cache(cache_folder(name)):
        return {"cache"}
    if found := format_of_name(name.rstrip("/"), known):
        return {found}

    suffix = os.path.splitext(name)[1]
    problem = f"no installed plugin handles {suffix!r}" if suffix else "the name has no suffix"
    if suffix.lower() == ".zip":
        problem = "the name does not tell what the archive holds (zip://NAME::PATH reads a member)"
    if can_list:
        try:
            tree, path = open_tree(text, options)
        except OSError as error:
            if "Protocol not known" not in str(error):
                raise
            problem = "neither a plugin nor fsspec knows this kind of URL"
            raise unknown_format(f"{redacted(text)}: {problem}", "", plugins) from None
        walker, kind = Walker(tree), tree.kind(path)
        entries: list[Entry] = []
        if kind == "folder":
            root = Entry(path, "", "folder")
            if formats := _formats_among(walker, declared_data(walker, root), plugins):
                return formats
            entries = walker.children(root)
            problem = "no file in this folder is of a known format"
        elif kind is None and has_wildcard(path):
            entries = walker.match(*walker.split_pattern(path))
        if formats := _formats_among(walker, entries, plugins):
            return formats
        if kind is None and not entries and (not suffix or has_wildcard(suffix)):
            raise MissingFileError(errno.ENOENT, "No such file or folder", redacted(text)[:500])
    raise unknown_format(f"{redacted(text)}: {problem}", "", plugins)


def cache_folder(path: str) -> str:
    """Return where the cache at `path` is. One that a test has kept in its place comes first."""
    if (override := current_override()) is None:
        return path
    folder = override.cache_folder(os.path.abspath(os.path.expanduser(path)))
    return folder if is_cache(folder) else path


def _formats_among(walker: Walker, entries: list[Entry], plugins: list[Plugin]) -> set[str]:
    """Return the formats of some files, and of those in a sample of the folders at each depth."""
    readers = {name: name for name in PROVIDERS} | {each.name: each.target for each in plugins}
    formats: set[str] = set()
    seen: set[str | None] = set()
    metadata: set[str] = set()
    for level in chain([entries], walker.levels(only_folders(entries), _SAMPLED_FOLDERS)):
        names = {file.name for file in only_files(level)}
        metadata |= names & _IMAGE_METADATA
        found = {format_of_name(n, readers) for n in names - metadata if not is_description(n)}
        seen |= found
        tables = {name for name in found.difference(*_LAST_RESORTS) if name}
        # Hugging Face also writes a dataset_info.json, beside Arrow files.
        is_tfds = "dataset_info.json" in names and ("features.json" in names or not tables)
        if is_tfds and not formats:
            return {"tfds"}
        formats |= tables
        if len({readers[name] for name in formats}) > 1:
            break
    if {readers[name] for name in formats} != {readers["png"]}:  # Then they describe no images.
        formats |= {name.partition(".")[2] for name in metadata}
    return formats or next(filter(None, (names & seen for names in _LAST_RESORTS)), set())


def check_options(options: Iterable[str], plugins: list[Plugin]) -> None:
    """Raise a `TypeError` for an option that none of some plugins has.

    Args:
        options: The names of the options.
        plugins: Those that might get them.
    """
    unknown = set(options) - {"split", "filters"}  # `read` has these for any plugin.
    known: set[str] = set()
    for plugin in plugins:
        if not unknown:
            return
        try:
            if (names := option_names(plugin)) is None:
                return
        except PluginError:
            return
        known |= names
        unknown -= known
    if unknown and plugins:
        reader = f"{plugins[0]} has no" if len(plugins) == 1 else "no reader has the"
        theirs = listing(sorted(known), 40)
        raise TypeError(f"{reader} option {listing(sorted(unknown))}. The options are {theirs}.")


def option_names(plugin: Plugin) -> frozenset[str] | None:
    """Return the options of a plugin, or `None` if it may take any."""
    reader = plugin.load()
    # Another kind of callable may have no hash.
    return _kept_option_names(reader) if inspect.isfunction(reader) else _option_names(reader)


def _option_names(reader: Callable[..., Any]) -> frozenset[str] | None:
    try:
        parameters = list(inspect.signature(reader).parameters.values())
    except ValueError:  # It is compiled, with no signature.
        return None
    if any(each.kind == each.VAR_KEYWORD for each in parameters):
        return None
    return frozenset(each.name for each in parameters[1:])


_kept_option_names = lru_cache(maxsize=32)(_option_names)
