"""Draw performance.svg from the first table of performance.md: python docs/make_chart.py"""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parent
ROW = re.compile(
    r"^\| `([\w-]+)` \|[^|]*\| ([\d.]+) s[^|]*\| (\w+)[^|]*?([\d.]+) s[^|]*\| ([\d.]+)"
)
FONT = 'font-family="sans-serif" font-size="13"'
LEFT, BARS, STEP = 110, 420, 44


def chart():
    table = (DOCS / "performance.md").read_text("utf-8").partition("|---")[2].partition("\n\n")[0]
    races = [found.groups() for found in map(ROW.match, table.splitlines()) if found]
    scale = BARS / max(float(race[3]) for race in races)
    parts = [
        '<text x="10" y="22" font-weight="bold">Seconds for each race; shorter is better</text>'
    ]
    for number, (name, ours, peer, theirs, ratio) in enumerate(races):
        top = 38 + number * STEP
        parts.append(f'<text x="{LEFT - 10}" y="{top + 21}" text-anchor="end">{name}</text>')
        bars = [(ours, "#1f6feb", f"feedline, {ratio}× as fast"), (theirs, "#a8b1ba", peer)]
        for y, (seconds, colour, label) in zip((top, top + 17), bars, strict=True):
            width = round(float(seconds) * scale)
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{width}" height="15" fill="{colour}"/>')
            parts.append(f'<text x="{LEFT + width + 6}" y="{y + 12}">{seconds} {label}</text>')
    size = f'width="{LEFT + BARS + 190}" height="{44 + len(races) * STEP}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} {FONT}>',
            f'<rect {size} fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    (DOCS / "performance.svg").write_text(chart(), "utf-8")
