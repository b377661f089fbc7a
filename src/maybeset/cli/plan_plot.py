"""The picture of `maybeset plan --plot`: error rate against fill."""

import math
from collections.abc import Callable, Mapping

from maybeset.cli.charts import COLOURS, Axis, Chart, Point
from maybeset.core.arguments import format_size
from maybeset.filters.classic import textbook_rate
from maybeset.planning import FILTERS, Sizing, Textbook

_MOST_FILL = 1.5
_STEPS = 300
# Decades shown below the lowest promised rate.
_DEPTH = 2


def _curve(rate_at: Callable[[float], float], capacity: int, most_keys: float) -> list[Point]:
    end = min(most_keys / capacity, _MOST_FILL)
    fills = (end * step / _STEPS for step in range(1, _STEPS + 1))
    return [(fill, rate_at(fill * capacity)) for fill in fills]


def _chart(capacity: int, subtitle: str, lowest: float, highest: float) -> Chart:
    # The textbook rate of a very sparse filter is too small for a float.
    low, high = (math.log10(max(rate, 1e-200)) for rate in (lowest, highest))
    top = math.ceil(high)
    step = math.ceil((top - low + _DEPTH) / 8)
    powers = range(top, math.floor(low) - _DEPTH - step, -step)
    rates = {10.0**n: f"{10.0 ** (n + 2):g}%" if n > -6 else f"1e{n}" for n in powers}
    return Chart(
        f"Error rate against fill, for {capacity:,} keys",
        subtitle,
        Axis("keys held, as a share of the capacity", {n / 4: f"{n / 4:.0%}" for n in range(7)}),
        Axis("false positives", rates, logarithmic=True),
    )


def of_filters(capacity: int, sizings: Mapping[str, Sizing]) -> str:
    filters = {kind: sized for kind, sized in sizings.items() if kind in FILTERS}
    curves = {
        kind: _curve(sized.error_rate_at, capacity, sized.most_keys)
        for kind, sized in filters.items()
    }
    promised = {sized.error_rate for sized in filters.values()}
    chart = _chart(
        capacity,
        "A line ends in a dot where the filter refuses more keys, or grows.",
        min(promised),
        max(*promised, *(curve[-1][1] for curve in curves.values())),
    )
    for kind, colour in zip(FILTERS, COLOURS, strict=False):
        if kind in filters:
            label = f"{kind}, {format_size(filters[kind].size_bytes)}"
            # The blocked filter's line often lies right under the classic one's.
            chart.line(curves[kind], colour, label, dashed=kind == "classic")
            if filters[kind].most_keys <= _MOST_FILL * capacity:
                chart.dot(curves[kind][-1], colour)
    if len(promised) == 1:
        (rate,) = promised
        chart.line([(0, rate), (_MOST_FILL, rate)], COLOURS[-1], "the promise", dashed=True)
    return chart.svg()


def of_textbook(capacity: int, filter_: Textbook) -> str:
    def curve(hashes: int) -> list[Point]:
        return _curve(lambda keys: textbook_rate(keys, filter_.bits, hashes), capacity, math.inf)

    curves = {hashes: curve(hashes) for hashes in (filter_.hashes, filter_.best_hashes)}
    highest = max(points[-1][1] for points in curves.values())
    subtitle = f"A classic Bloom filter of {filter_.bits:,} bits."
    chart = _chart(capacity, subtitle, filter_.best_error_rate, highest)
    for hashes, points in curves.items():
        best = hashes == filter_.best_hashes
        chart.line(points, COLOURS[0 if best else 4], f"k = {hashes}" + ", the best" * best)
    return chart.svg()
