"""The names of columns whose header cells are empty or repeated."""

from collections.abc import Sequence


def unique_names(written: Sequence[str]) -> tuple[str, ...]:
    """An empty name becomes `column_N`, counting from 1; repeats become `name_2`, `name_3`."""
    reserved = set(written)
    last_number: dict[str, int] = {}
    names: dict[str, None] = {}
    for position, name in enumerate(written):
        if not name or name in names:
            base = name = name or f"column_{position + 1}"
            while name in reserved or name in names:
                last_number[base] = last_number.get(base, 1) + 1
                name = f"{base}_{last_number[base]}"
        names[name] = None
    return tuple(names)
