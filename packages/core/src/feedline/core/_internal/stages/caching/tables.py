"""The table of a cache: built in memory, or found in a folder and built there if need be."""

from collections.abc import Callable

from feedline.core._internal.engine.driver import own_pass
from feedline.core._internal.plan.form import DICT
from feedline.core._internal.plan.node import Node
from feedline.core._internal.stages.caching.building import Build
from feedline.core._internal.stages.caching.sections import Sections
from feedline.core._internal.stages.caching.tally import Tally
from feedline.core._internal.store.folder import Store
from feedline.core._internal.store.memory import hold
from feedline.core._internal.store.parts import remove_leftovers
from feedline.core._internal.store.recipe import Recipe
from feedline.core._internal.store.table import StoredTable
from feedline.core._progress import progress_bar
from feedline.schema import Schema


def table_in_memory(rows: Node, is_asked_for: bool) -> StoredTable:
    schema, tally = _known_schema(rows), Tally(rows.traits.form or DICT)
    with own_pass(is_remembered=True, is_frozen=not is_asked_for) as context:
        part = hold(Sections(rows, context).read(tally), int(rows.length() or 0))
    return StoredTable([part], schema, tally.form, tally.notes())


def table_in_folder(
    rows: Node, folder: str, key: str | None, can_sample: bool, before_building: Callable[[], None]
) -> StoredTable:
    """If it `can_sample`, some rows may be made again to see whether the stored ones are stale."""
    schema, store = _known_schema(rows), Store(folder)
    recipe = Recipe(rows, str(store.path), key, can_sample)
    if (table := store.reusable(recipe.is_current)) is not None:
        remove_leftovers(store)
    else:
        before_building()
        with (
            own_pass(is_remembered=True) as context,
            progress_bar(f"writing {folder}", " rows") as bar,
        ):
            table = Build(store, recipe, Sections(rows, context), schema, bar).run()
    store.keep_private(recipe.sources)
    return table


def _known_schema(rows: Node) -> Schema | None:
    return rows.schema() if rows.traits.is_typed and not rows.traits.batch_levels else None
