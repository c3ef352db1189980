"""feedline inspect."""

import json
import math
from typing import Any

from feedline.cli._failure import printable
from feedline.cli._opening import Opened, known_length, open_data
from feedline.cli._summary import summarise
from feedline.cli._terminal import print_json, print_table, shortened, with_count
from feedline.cli._values import features_named_in, python_text
from feedline.core.extend import progress_bar, stored_blocks
from feedline.core.files import redacted
from feedline.schema import Block
from feedline.schema.columns import row_count

_BARS = " ▁▂▃▄▅▆▇█"


def inspect_data(path: str, reading: dict[str, Any], as_json: bool) -> None:
    opened = open_data(path, reading, with_details=True)
    dataset, schema = opened.dataset, opened.dataset.schema
    sizes: list[int] = []
    with progress_bar("reading", " rows", known_length(dataset)) as advance:

        def counted(block: Block) -> Block:
            sizes.append(row_count(block))
            advance(sizes[-1])
            return block

        columns = summarise(schema, map(counted, stored_blocks(dataset)))
    report = {
        "path": redacted(path),
        "format": opened.format,
        "dialect": opened.details.get("dialect"),
        "rows": sum(sizes),
        "skipped": dataset.skipped.count,
        "columns": columns,
        "schema": json.loads(schema.to_json()),
        "code": _code(redacted(path), reading, opened),
    }
    (print_json if as_json else _print_report)(report)


def _code(path: str, reading: dict[str, Any], opened: Opened) -> str:
    module, _, function = opened.details.get("function", "feedline.core.read").rpartition(".")
    options = dict(opened.details.get("options", reading))
    if options.pop("storage_options", None):  # They hold credentials.
        options["storage_options"] = ...
    if opened.selected:
        options.pop("columns", None)
    arguments = [repr(path), *(f"{name}={_laid_out(value)}" for name, value in options.items())]
    call = f"{function}({', '.join(arguments)})"
    if len(call) > 80 or "\n" in call:
        call = "".join([f"{function}(\n", *(f"    {argument},\n" for argument in arguments), ")"])
    if opened.selected:
        call += f".select({opened.selected!r})"
    lines = [f"from {module} import {function}"]
    if features := features_named_in(call):
        lines.append(f"from feedline.schema import {', '.join(features)}")
    return "\n".join([*lines, "", f"ds = {call}"])


def _laid_out(value: Any) -> str:
    if len(source := python_text(value)) <= 70 or not isinstance(value, dict):
        return "..." if value is ... else source
    lines = [""]
    for entry in (f"{key!r}: {python_text(item)}," for key, item in value.items()):
        if lines[-1] and len(lines[-1]) + len(entry) > 78:
            lines.append("")
        lines[-1] += f" {entry}"
    return "".join(["{\n", *(f"       {line}\n" for line in lines), "    }"])


def _print_report(report: dict[str, Any]) -> None:
    sizes = f"{with_count(report['rows'], 'row')}, {with_count(len(report['columns']), 'column')}"
    skipped = f", {with_count(report['skipped'], 'bad row')} skipped" if report["skipped"] else ""
    print(printable(f"{report['path']}: {report['format']}, {sizes}{skipped}"))
    if dialect := report["dialect"]:
        parts = (f"{k.replace('_', ' ')} {v!r}" for k, v in dialect.items() if v is not None)
        print(printable(", ".join(parts)))
    print()
    rows = [
        [
            shortened(c["name"], 32),
            shortened(c["type"], 28),
            f"{c['gaps']:,}",
            _range(c),
            _values(c),
        ]
        for c in report["columns"]
    ]
    print_table(["column", "type", "gaps", "range", "values"], rows, right=[2])
    print("", *map(printable, report["code"].split("\n")), sep="\n")


def _range(column: dict[str, Any]) -> str:
    parts = []
    if "min" in column:
        parts.append(f"{_brief(column['min'])} to {_brief(column['max'])}")
    if "infinite" in column:
        parts.append(f"{column['infinite']:,} infinite")
    if "min_length" in column:
        parts.append(f"length {column['min_length']:,} to {column['max_length']:,}")
    return ", ".join(parts)


def _values(column: dict[str, Any]) -> str:
    top_shows_all = column.get("distinct") == len(column.get("top", ()))
    if "histogram" in column and not top_shows_all:
        counts = column["histogram"]["counts"]
        return "".join(_BARS[math.ceil(8 * count / max(counts))] for count in counts)
    if "top" not in column:
        return ""
    at_least = "+" if column["top_undercount"] else ""
    top = [f"{_brief(each['value'])} ({each['count']:,}{at_least})" for each in column["top"]]
    if column["distinct"] is None:
        return f"many distinct: {', '.join(top)}" if top else "many distinct, none common"
    return f"{column['distinct']:,} distinct: {', '.join(top)}"


def _brief(value: Any) -> str:
    return f"{value:.7g}" if isinstance(value, float) else shortened(str(value), 26)
