"""HTML pages about a whole model. They have no script and need no other file."""

import math
from collections.abc import Sequence
from html import escape

from ._report import Report

_MOST_REPORTS = 3
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 1000, 260, 56, 16, 12, 36

_STYLE = """
:root{--page:#f5f6f8;--card:#fff;--ink:#1b2028;--soft:#5a6472;--line:#dde1e7;--blue:#2463c2;
--exact:#17753d;--plausible:#915d00;--wrong:#c22d1c}
@media(prefers-color-scheme:dark){:root{--page:#14171c;--card:#1d2128;--ink:#e6e9ee;--soft:#9ba5b3;
--line:#323844;--blue:#6ea8ff;--exact:#55c583;--plausible:#e6b04a;--wrong:#ff8266}}
body{margin:0;padding:20px;background:var(--page);color:var(--ink);overflow-wrap:anywhere;
font:14px/1.45 system-ui,-apple-system,"Segoe UI",Roboto,sans-serif}
main{max-width:1080px;margin:auto;display:grid;gap:12px;grid-template-columns:minmax(0,1fr)}
main>.lastbit{padding:0}
.card{background:var(--card);border:1px solid var(--line);border-radius:8px;padding:14px 18px;overflow-x:auto}
.exact{--tone:var(--exact)}.plausible{--tone:var(--plausible)}.wrong{--tone:var(--wrong)}.differ{--tone:var(--blue)}
.lead{border-left:6px solid var(--tone)}.lead b{color:var(--tone);font-size:26px;margin-right:10px}
h1{margin:0;font-size:19px;font-weight:500}h2,summary{margin:0 0 6px;font-size:14px;font-weight:600}
.card ul{margin:0;padding-left:18px}.card small{display:block;color:var(--soft);font-size:12.5px}
.numbers{display:grid;gap:12px;grid-template-columns:repeat(auto-fit,minmax(150px,1fr))}
.numbers b{font-size:20px;font-weight:600}
.card svg{display:block;width:100%;min-width:560px}.card text{fill:var(--soft);font-size:12px}
.card line{stroke:var(--line)}.card circle{fill:var(--tone)}
.card polyline{fill:none;stroke:var(--soft);stroke-width:.75;opacity:.5}
.card table{border-collapse:collapse;width:100%}.card th{color:var(--soft);font-weight:400;text-align:left}
.card td{border-top:1px solid var(--line);padding:3px 14px 3px 0;color:var(--tone,var(--ink))}
"""


def _plot(points: Sequence[tuple[str, float | None, str]]) -> str:
    """Takes each call's label, value and class. The scale is logarithmic, with zero on a row of its own."""
    powers = [math.log10(value) for _, value, _ in points if value and math.isfinite(value)] or [0.0]
    low = math.floor(min(powers))
    high = max(math.ceil(max(powers)), low + 1)
    floor = _HEIGHT - _BOTTOM

    def x_of(index: int) -> float:
        return _LEFT + (index + 0.5) / len(points) * (_WIDTH - _LEFT - _RIGHT)

    def y_of(power: float) -> float:
        return _TOP + (high - power) / (high - low) * (floor - 24 - _TOP)

    rules = {"0": float(floor)}
    for power in range(low, high + 1, math.ceil((high - low) / 8)):
        rules[f"{10**power:g}" if -3 < power < 4 else f"1e{power}"] = y_of(power)
    parts = [
        f'<line x1="{_LEFT}" x2="{_WIDTH - _RIGHT}" y1="{y:.1f}" y2="{y:.1f}"/>'
        f'<text x="{_LEFT - 8}" y="{y + 4:.1f}" text-anchor="end">{text}</text>'
        for text, y in rules.items()
    ]
    stride = next(m * 10**p for p in range(10) for m in (1, 2, 5) if len(points) <= 12 * m * 10**p)
    parts += [
        f'<text x="{x_of(index):.1f}" y="{floor + 22}" text-anchor="middle">{index}</text>'
        for index in range(0, len(points), stride)
    ]
    placed = [
        (
            x_of(index),
            y_of(min(math.log10(value), high)) if value else floor,
            f"{index}: {label}: {value:.3g}",
            tone,
        )
        for index, (label, value, tone) in enumerate(points)
        if value is not None
    ]
    parts.append(f'<polyline points="{" ".join(f"{x:.1f},{y:.1f}" for x, y, _, _ in placed)}"/>')
    parts += [
        f'<circle class="{tone}" cx="{x:.1f}" cy="{y:.1f}" r="{5 if tone == "wrong" else 2.5}">'
        f"<title>{escape(title)}</title></circle>"
        for x, y, title, tone in placed
    ]
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">{"".join(parts)}</svg>'


def _card(title: str, body: str, caption: str = "") -> str:
    return f'<div class="card"><h2>{title}</h2>{body}<small>{caption}</small></div>'


def _list(title: str, lines: Sequence[str]) -> str:
    return _card(title, f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul>")


def _table(heads: Sequence[str], rows: Sequence[tuple[str, Sequence[str]]]) -> str:
    """Takes each row's class and cells."""
    lines = ["<tr>" + "".join(f"<th>{head}</th>" for head in ("Call", "Module", *heads)) + "</tr>"]
    for index, (tone, cells) in enumerate(rows):
        row = "".join(f"<td>{escape(cell)}</td>" for cell in (str(index), *cells))
        lines.append(f'<tr class="{tone}">{row}</tr>')
    table = "\n".join(lines)
    return f'<details class="card" open><summary>Every call</summary><table>{table}</table></details>'


def _page(tone: str, word: str, headline: str, cards: Sequence[str]) -> str:
    body = "\n".join(cards)
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{escape(headline)}</title><style>{_STYLE}</style></head>
<body><main><div class="card lead {tone}"><h1><b>{word}</b>{escape(headline)}</h1></div>
{body}</main></body></html>
"""


def difference_page(
    headline: str, figures: dict[str, str], notes: Sequence[str], rows: Sequence[tuple[str, float, int, int]]
) -> str:
    """Takes each call's label, relative RMS difference, mismatches and elements."""
    numbers = "".join(
        f'<div class="card"><small>{name}</small><b>{value}</b></div>' for name, value in figures.items()
    )
    growth = _plot([(label, rms, "differ" if count else "exact") for label, rms, count, _ in rows])
    shares = _plot(
        [(label, count / total, "differ" if count else "exact") for label, _, count, total in rows]
    )
    cells = [("", [label, f"{rms:.2e}", f"{count:,} of {total:,}"]) for label, rms, count, total in rows]
    cards = [
        f'<div class="numbers">{numbers}</div>',
        _card(
            "The difference, call by call",
            growth,
            "The RMS of the difference over that of the output. Point at a dot for its module.",
        ),
        _card(
            "The share of elements whose bits differ",
            shares,
            "The calls are numbered in the order in which they ran.",
        ),
        _list("What this rests on", notes),
        _table(["Difference", "Elements that differ"], cells),
    ]
    differ = any(count for _, _, count, _ in rows)
    return _page("differ" if differ else "exact", "different" if differ else "equal", headline, cards)


def check_page(verdict: str, headline: str, facts: Sequence[str], rows: Sequence[tuple[str, Report]]) -> str:
    def ratio(report: Report) -> float | None:
        return math.inf if report.error_ratio is None and report.verdict == "wrong" else report.error_ratio

    cells = [
        (
            "wrong" if report.verdict == "wrong" else "",
            [
                label,
                report.verdict,
                "" if report.error_ratio is None else f"{report.error_ratio:.3g}",
                report.causes[0].id if report.causes else "",
            ],
        )
        for label, report in rows
    ]
    plot = _plot([(label, ratio(report), report.verdict) for label, report in rows])
    caption = "Each call's error over the golden output's. Green is exact, amber plausible, and red wrong."
    cards = [_card("The error ratio, call by call", plot, caption), _list("What was judged", facts)]
    for label, report in [row for row in rows if row[1].verdict == "wrong"][:_MOST_REPORTS]:
        cards += [f"<h2>{escape(label)}</h2>", report._repr_html_()]
    return _page(verdict, verdict, headline, [*cards, _table(["Verdict", "Error ratio", "Cause"], cells)])
