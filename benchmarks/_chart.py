"""Draws results as SVG: a bar from 1x to each ratio, on a logarithmic axis."""

import math
from html import escape

_PREFIXES = {
    "s": ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "B": ((2**20, "MiB"), (1, "B")),
    "count": ((1e6, "M"), (1e3, "k"), (1, "")),
}
_WIDTH, _LEFT, _RIGHT, _ROW = 960, 470, 900, 18
_OCTAVES = -2, 6
"""A bar ends at 1/4 or 64, and only its label says how far beyond that it lies."""
_STYLE = """
text { font: 12px sans-serif; fill: #222 } .end { text-anchor: end } .middle { text-anchor: middle }
.heading { font-weight: bold } .faint { fill: #666 }
.faster { fill: #2a6fb0 } .slower { fill: #d9731a }
.grid { stroke: #ddd } .even { stroke: #666 }
"""


def amount(value, unit):
    scale, name = next((p for p in _PREFIXES[unit] if value >= p[0]), _PREFIXES[unit][-1])
    return f"{value / scale:.4g} {name}".rstrip()


def times(ratio):
    return f"{ratio:.{2 if ratio < 10 else 1 if ratio < 100 else 0}f}x"


def draw(results):
    """A bar for each result, under the name of its hardware."""
    shapes, y = [], 24
    shapes.append(_text(10, y, "The best peer's time over Wootz's: right is faster", "heading"))
    for device, chosen in results.items():
        if not chosen:
            continue
        y += 2 * _ROW
        shapes.append(_text(10, y, device, "heading"))
        for octave in range(_OCTAVES[0], _OCTAVES[1] + 1):
            x = _x(2**octave)
            shapes.append(_text(x, y, f"{2**octave:g}x", "middle faint"))
            shapes.append(_line(x, y + 5, y + 5 + _ROW * len(chosen), "grid" if octave else "even"))
        for result in chosen:
            y += _ROW
            shapes += _bar(result, y)
    size = f'width="{_WIDTH}" height="{y + _ROW}" viewBox="0 0 {_WIDTH} {y + _ROW}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', f"<style>{_STYLE}</style>"
    return "\n".join([*head, '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])


def _bar(result, y):
    start, end = sorted((_x(1), _x(result.ratio)))
    verdict = "slower" if result.ratio < 1 else "faster"
    title = f"{amount(result.ours, 's')} against {amount(result.peer, 's')}"
    yield _text(10, y, result.workload)
    yield _text(_LEFT - 10, y, result.peer_name, "end faint")
    place = f'x="{start:.1f}" y="{y - 10}" width="{max(end - start, 1):.1f}" height="12"'
    yield f'<rect {place} class="{verdict}"><title>{title}</title></rect>'
    yield _text(end + 6, y, times(result.ratio))


def _x(ratio):
    low, high = _OCTAVES
    octave = min(math.log2(max(ratio, 2**low)), high)
    return _LEFT + (_RIGHT - _LEFT) * (octave - low) / (high - low)


def _text(x, y, text, style=""):
    return f'<text x="{x:.1f}" y="{y}" class="{style}">{escape(text)}</text>'


def _line(x, top, bottom, style):
    return f'<line x1="{x:.1f}" x2="{x:.1f}" y1="{top}" y2="{bottom}" class="{style}"/>'
