"""Draws groups of figures as an SVG: one panel of bars for each, two panels to a line."""

from xml.sax.saxutils import escape

from .summary import Group, Row

_PANEL, _LABELS, _BARS, _ROW, _HEAD, _MARGIN = 440, 150, 235, 23, 36, 18
_OURS, _PEER, _INK, _FAINT = "#0b6bcb", "#aab4c0", "#1f2328", "#59636e"


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(text)}</text>'.replace(" >", ">")


def _bar(row: Row, y: float, scale: float) -> list[str]:
    ours = row.loader.startswith("headrace")
    weight = 'font-weight="bold"' if ours else ""
    parts = [_text(_LABELS - 8, y + 12.5, row.title, f'text-anchor="end" {weight}')]
    if not row.rates:
        return [*parts, _text(_LABELS, y + 12.5, "failed", f'fill="{_FAINT}"')]
    low, high = (_LABELS + scale * rate for rate in (min(row.rates), max(row.rates)))
    colour = _OURS if ours else _PEER
    return [
        *parts,
        f'<rect x="{_LABELS}" y="{y}" width="{scale * row.rate:.1f}" height="16" rx="2" fill="{colour}"/>',
        f'<path d="M{low:.1f} {y + 8}H{high:.1f}" stroke="{_INK}"/>',
        f'<rect x="{high + 3:.1f}" y="{y + 1}" width="32" height="14" fill="#fff"/>',
        _text(high + 5, y + 12.5, f"{row.rate:.1f}" if row.rate >= 10 else f"{row.rate:.2f}", weight),
    ]


def _panel(group: Group) -> list[str]:
    # A disk is so far below the link that its bars would vanish on the link's scale.
    link = None if group.storage == "cold" else group.link
    scale = _BARS / max([link or 1e-9] + [rate for row in group.rows for rate in row.rates])
    parts = [_text(0, 14, f"{group.title}, {group.run.get('gpu', 'the CPU')}", 'font-size="14" font-weight="bold"')]
    if link:
        x = _LABELS + scale * link
        line = f"M{x:.1f} {_HEAD - 6}v{len(group.rows) * _ROW + 4}"
        parts.append(f'<path d="{line}" stroke="{_FAINT}" stroke-dasharray="3 3"/>')
        parts.append(_text(x, _HEAD - 11, f"link {link:.1f}", f'text-anchor="middle" fill="{_FAINT}"'))
    for index, row in enumerate(group.rows):
        parts += _bar(row, _HEAD + index * _ROW, scale)
    return parts


def svg(groups: list[Group]) -> str:
    caption = "GB/s; longer is better. Bars are medians, and their lines span the slowest and fastest run."
    parts, top = [], _MARGIN
    for first in range(0, len(groups), 2):
        line = groups[first : first + 2]
        for column, group in enumerate(line):
            parts += [f'<g transform="translate({_MARGIN + column * _PANEL} {top})">', *_panel(group), "</g>"]
        top += _HEAD + _ROW * max(len(group.rows) for group in line) + _MARGIN
    width, height = 2 * _PANEL + _MARGIN, top + 10 + _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
            f' font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{_INK}" role="img">',
            "<title>Load speed</title>",
            f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
            *parts,
            _text(_MARGIN, top + 8, caption, f'fill="{_FAINT}"'),
            "</svg>\n",
        ]
    )
