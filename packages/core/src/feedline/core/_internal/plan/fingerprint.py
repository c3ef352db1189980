"""The hashes by which a saved state knows its pipeline. They are the same in every release."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from feedline.core._internal.plan.node import Node, walk


def fingerprint(node: Node) -> str:
    """Return a hash of the stages, their settings and their sources' data."""
    digest = hashlib.blake2b(digest_size=16, usedforsecurity=False)
    for text in _description(node):
        digest.update(text.encode())
    return digest.hexdigest()


def _description(root: Node) -> Iterator[str]:
    """Yield, in pieces, JSON in which each node is `[name, settings, *parents]`."""
    pending: list[str | tuple[Node, bool, bool]] = [(root, False, False)]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
            continue
        node, is_pinned, is_short = item
        before = is_pinned or node.pins_batches, is_short or node.shortens_settings
        parents = [(parent, *before) for parent in node.parents]
        if not node.name:
            pending += parents
            continue
        if node.has_free_settings and not is_pinned:
            settings = []
        else:
            settings = node.short_settings() if is_short else node.settings()
        yield json.dumps([node.name, settings]).removesuffix("]")
        pending.append("]")
        for parent in reversed(parents):
            pending += [parent, ", "]


def evidence(root: Node) -> str | None:
    """Return a hash of what only a pass can tell: the rows that caches and filters have found."""
    found: dict[Node, Any] = {}

    def has_evidence(node: Node) -> bool:
        found[node] = node.evidence()
        return found[node] is not None

    listed = [found[node] for node in walk(root, has_evidence) if found[node] is not None]
    return digest_of_json(listed)[:8] if listed else None


def digest_of_json(value: object) -> str:
    text = json.dumps(value).encode()
    return hashlib.blake2b(text, digest_size=16, usedforsecurity=False).hexdigest()
