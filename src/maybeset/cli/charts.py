"""Charts as self-contained SVG."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#56b4e9", "#009e73", "#e69f00", "#d55e00", "#cc79a7", "#333333", "#888888")
WIDTH, HEIGHT = 760, 460
_LEFT, _RIGHT, _TOP, _BOTTOM = 76, WIDTH - 190, 64, HEIGHT - 56

Point = tuple[float, float]


class Axis(NamedTuple):
    title: str
    ticks: dict[float, str]
    """Values and their labels. The outermost are the ends of the axis."""
    logarithmic: bool = False

    def share(self, value: float) -> float:
        """Returns how far along the axis a value lies, from 0 to 1."""
        spread = math.log if self.logarithmic else float
        low, high = spread(min(self.ticks)), spread(max(self.ticks))
        return (spread(value) - low) / (high - low)


class Chart:
    def __init__(self, title: str, subtitle: str, x: Axis, y: Axis) -> None:
        self._title, self._x, self._y = title, x, y
        self._parts: list[str] = []
        self._legend_rows = 0
        self._text(_LEFT, 26, title, 'font-size="16" font-weight="bold"')
        self._text(_LEFT, 46, subtitle, 'fill="#555"')
        for value, label in x.ticks.items():
            at, _ = self._place((value, min(y.ticks)))
            self._stroke([(at, _TOP), (at, _BOTTOM)], 'stroke="#e2e2e2"')
            self._text(at, _BOTTOM + 18, label, 'text-anchor="middle"')
        for value, label in y.ticks.items():
            _, at = self._place((min(x.ticks), value))
            self._stroke([(_LEFT, at), (_RIGHT, at)], 'stroke="#e2e2e2"')
            self._text(_LEFT - 8, at + 4, label, 'text-anchor="end"')
        self._text((_LEFT + _RIGHT) / 2, HEIGHT - 14, x.title, 'text-anchor="middle"')
        upright = 'text-anchor="middle" transform="rotate(-90)"'
        self._text(-(_TOP + _BOTTOM) / 2, 18, y.title, upright)

    def _place(self, point: Point) -> Point:
        return (
            _LEFT + (_RIGHT - _LEFT) * self._x.share(point[0]),
            _BOTTOM - (_BOTTOM - _TOP) * self._y.share(point[1]),
        )

    def _text(self, x: float, y: float, text: str, style: str = "") -> None:
        self._parts.append(f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(text)}</text>')

    def _stroke(self, places: Iterable[Point], style: str) -> None:
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
        self._parts.append(f'<polyline points="{points}" fill="none" {style}/>')

    def line(self, points: Sequence[Point], colour: str, label: str, dashed: bool = False) -> None:
        """Draws a line and its entry in the legend. Points below the axis are left out."""
        style = f'stroke="{colour}" stroke-width="2"' + ' stroke-dasharray="6 4"' * dashed
        floor = min(self._y.ticks)
        self._stroke((self._place(point) for point in points if point[1] >= floor), style)
        row = _TOP + 8 + 22 * self._legend_rows
        self._legend_rows += 1
        self._stroke([(_RIGHT + 16, row), (_RIGHT + 40, row)], style)
        self._text(_RIGHT + 48, row + 4, label)

    def dot(self, point: Point, colour: str, hollow: bool = False) -> None:
        if point[1] >= min(self._y.ticks):
            x, y = self._place(point)
            self._parts.append(
                f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4" stroke="{colour}" stroke-width="2" '
                f'fill="{"white" if hollow else colour}"/>'
            )

    def svg(self) -> str:
        return "\n".join(
            [
                f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
                f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="12">',
                f"<title>{escape(self._title)}</title>",
                '<rect width="100%" height="100%" fill="white"/>',
                *self._parts,
                "</svg>\n",
            ]
        )
