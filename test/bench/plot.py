"""Charts as SVG, so that the benchmarks need no plotting library."""

import math
from collections.abc import Mapping, Sequence

WIDTH, HEIGHT = 760, 420
LEFT, RIGHT, TOP, BOTTOM = 64, 668, 40, 366
COLOURS = ("#0b62a4", "#c2571a")


def _text(x: float, y: float, words: object, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {more}>{words}</text>'


def _svg(title: str, height: int, parts: Sequence[str]) -> str:
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" '
        'font-size="13">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        _text(WIDTH / 2, TOP - 16, title, more='font-size="15"'),
    )
    return "\n".join([*head, *parts, "</svg>\n"])


def log_log_svg(curves: Mapping[str, Sequence[tuple[float, float]]], title: str, across: str, up: str) -> str:
    """Ticks are powers of two across and powers of ten upwards. Each curve is named at its right end."""
    xs, ys = zip(*(point for curve in curves.values() for point in curve), strict=True)
    first, last = math.floor(math.log2(min(xs))), math.ceil(math.log2(max(xs)))
    lowest, highest = math.floor(math.log10(min(ys))), math.log10(max(ys) * 1.5)

    def place(x: float, y: float) -> tuple[float, float]:
        return (
            LEFT + (RIGHT - LEFT) * (math.log2(x) - first) / (last - first),
            BOTTOM - (BOTTOM - TOP) * (math.log10(y) - lowest) / (highest - lowest),
        )

    parts = [
        _text((LEFT + RIGHT) / 2, HEIGHT - 10, across),
        _text(-(TOP + BOTTOM) / 2, 18, up, more='transform="rotate(-90)"'),
    ]
    for exponent in range(first + first % 2, last + 1, 2):
        x, _ = place(2**exponent, 1)
        parts.append(f'<path d="M{x:.0f} {TOP}V{BOTTOM}" stroke="#e4e4e4"/>')
        parts.append(_text(x, BOTTOM + 20, f'2<tspan dy="-5" font-size="10">{exponent}</tspan>'))
    ticks = (step * 10.0**exponent for exponent in range(lowest, math.ceil(highest)) for step in (1, 2, 5))
    for tick in (tick for tick in ticks if math.log10(tick) <= highest):
        _, y = place(1, tick)
        parts.append(f'<path d="M{LEFT} {y:.0f}H{RIGHT}" stroke="#e4e4e4"/>')
        parts.append(_text(LEFT - 6, y + 4, f"{tick:g}", "end"))
    for (name, curve), colour, shift in zip(curves.items(), COLOURS, (0, 10), strict=True):
        points = [place(*point) for point in curve]
        joined = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        parts.append(f'<polyline points="{joined}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(_text(points[-1][0] + 6, points[-1][1] + shift, name, "start", f'fill="{colour}"'))
    return _svg(title, HEIGHT, parts)


def dots_svg(families: Mapping[str, Sequence[float]], title: str) -> str:
    """A line of ratios for each family, on a scale of powers of two. The last tick takes all beyond it."""
    left, pitch, doublings = 180, 40, 5
    bottom = TOP + pitch * len(families)

    def place(ratio: float) -> float:
        return left + (WIDTH - 40 - left) * min(math.log2(ratio) / doublings, 1)

    parts = []
    for tick in (2**exponent for exponent in range(doublings + 1)):
        colour = COLOURS[1] if tick == 1 else "#e4e4e4"
        parts.append(f'<path d="M{place(tick):.0f} {TOP}V{bottom}" stroke="{colour}"/>')
        parts.append(_text(place(tick), bottom + 18, f"{tick}x" + " or more" * (tick == 2**doublings)))
    for line, (name, ratios) in enumerate(families.items()):
        middle = TOP + pitch * (line + 0.5)
        parts.append(_text(left - 12, middle + 4, name, "end"))
        for number, ratio in enumerate(sorted(ratios)):
            centre = f'cx="{place(ratio):.1f}" cy="{middle + 8 * (number % 3 - 1):.0f}"'
            parts.append(f'<circle {centre} r="4" fill="{COLOURS[0]}" fill-opacity="0.75"/>')
    return _svg(title, bottom + 30, parts)
