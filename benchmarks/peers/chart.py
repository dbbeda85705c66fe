"""Draws the times as an SVG: a row for each kernel and a mark for each peer, on a logarithmic axis."""

import math

_MARKS = {
    "Numba's simulator": ("#8c564b", "M-4-4l8 8m0-8l-8 8"),
    "Triton's interpreter": ("#9467bd", "M-5 0h10M0-5v10"),
    "gpuocelot": ("#d55e00", "M0-4l4 8h-8z"),
    "plain C": ("#7f7f7f", "M0-5l4 5-4 5-4-5z"),
    "PoCL": ("#e69f00", "M-4-4h8v8h-8z"),
    "ptxlab": ("#0072b2", "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0"),
}
"""The last is drawn on top."""
_TICKS = ("0.1 ms", "1 ms", "10 ms", "0.1 s", "1 s", "10 s", "100 s", "1,000 s", "10,000 s", "100,000 s")
_LEFT, _DECADE, _TOP, _ROW = 100, 72, 70, 22


def _x(seconds):
    return round(_LEFT + _DECADE * (math.log10(seconds) + 4), 1)


def _mark(peer, x, y):
    colour, outline = _MARKS[peer]
    return f'<path transform="translate({x} {y})" d="{outline}" fill="{colour}" stroke="{colour}" stroke-width="1.5"/>'


def _text(x, y, words, anchor="start"):
    return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}">{words}</text>'


def draw(times):
    """From the seconds of each peer, by kernel."""
    right, bottom = _LEFT + _DECADE * (len(_TICKS) - 1), _TOP + _ROW * len(times) - _ROW // 2
    parts = [_text(_LEFT, 16, "CPU time of one launch on one core. Left is faster.")]
    for index, tick in enumerate(_TICKS):
        x = _LEFT + _DECADE * index
        parts += [f'<path d="M{x} {_TOP - _ROW // 2}V{bottom}" stroke="#ddd"/>', _text(x, bottom + 12, tick, "middle")]
    drawn = set()
    for index, (name, row) in enumerate(times.items()):
        y, peers = _TOP + _ROW * index, [peer for peer in _MARKS if isinstance(row.get(peer), float)]
        parts += [_text(_LEFT - 10, y, name, "end"), f'<path d="M{_LEFT} {y}H{right}" stroke="#eee"/>']
        parts += [_mark(peer, _x(row[peer]), y) for peer in peers]
        drawn.update(peers)
    x = _LEFT + 5
    for peer in filter(drawn.__contains__, reversed(_MARKS)):
        parts += [_mark(peer, x, 40), _text(x + 10, 40, peer)]
        x += 36 + 6 * len(peer)
    size = f'viewBox="0 0 {right + 40} {bottom + 28}" width="{right + 40}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#222">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])
