"""Turns timings into a Markdown table and a chart."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

OURS = "mlrt"


@dataclass(frozen=True)
class Estimate:
    """A median, and an interval that holds the true one with 95% confidence."""

    median: float
    low: float
    high: float

    @staticmethod
    def of(samples: Iterable[float]) -> "Estimate":
        """It needs six samples for that confidence, and assumes no distribution."""
        ordered = sorted(samples)
        count = len(ordered)
        # How many samples lie below the true median is binomial.
        dropped = 0
        while sum(math.comb(count, k) for k in range(dropped + 2)) <= 0.025 * 2**count:
            dropped += 1
        return Estimate(
            statistics.median(ordered), ordered[dropped], ordered[-1 - dropped]
        )

    def __str__(self) -> str:
        return f"{rounded(self.median)} ({rounded(self.low)}–{rounded(self.high)})"


@dataclass(frozen=True)
class Race:
    """One workload. Both members are by contender."""

    workload: str
    settings: dict[str, str]
    seconds: dict[str, list[float]]  # One for each round.

    def median(self, contender: str) -> float:
        return statistics.median(self.seconds[contender])

    def ratios(self, contender: str) -> list[float]:
        return [a / b for a, b in zip(self.seconds[contender], self.seconds[OURS])]


def rounded(x: float) -> str:
    return f"{x:.0f}" if x >= 100 else f"{x:#.3g}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return "".join(
        f"| {' | '.join(map(str, row))} |\n" for row in (header, rule, *rows)
    )


def markdown(races: Sequence[Race], peers: Sequence[str]) -> str:
    """The fastest of `peers`, if there are any, gets a column too."""
    others = [name for name in races[0].seconds if name != OURS]
    ratios = {race.workload: [race.ratios(name) for name in others] for race in races}
    for race in races if peers else ():
        ratios[race.workload].append(race.ratios(min(peers, key=race.median)))
    ratios["geometric mean"] = [
        [statistics.geometric_mean(one_round) for one_round in zip(*column)]
        for column in zip(*ratios.values())
    ]
    rounds = len(races[0].seconds[OURS])
    return "\n".join(
        [
            f"Each one's time over mlrt's: the median of {rounds} pairs (95% interval).",
            "Above 1, mlrt is faster.\n",
            table(
                ["Workload", *others, *(["Fastest peer"] if peers else [])],
                ([name, *map(Estimate.of, row)] for name, row in ratios.items()),
            ),
            "Median milliseconds a call, and the setting that was fastest.\n",
            table(
                ["Workload", OURS, *others],
                (
                    [race.workload, rounded(1000 * race.median(OURS))]
                    + [
                        f"{rounded(1000 * race.median(name))} ({race.settings[name]})"
                        for name in others
                    ]
                    for race in races
                ),
            ),
        ]
    )


# The ink has enough contrast with both white and black. Each series has its own
# shape too, for readers who cannot tell the colours apart.
INK = "#78818c"
MARKERS = [
    ("#3b8fe0", "m-4-4h8v8h-8z"),
    ("#e0662b", "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0z"),
    ("#1fa67a", "m0-5.5l5.5 9.5h-11z"),
    ("#b56ad6", "m0 5.5l5.5-9.5h-11z"),
    (INK, "m0-5.5l5.5 5.5l-5.5 5.5l-5.5-5.5z"),
]


def chart(races: Sequence[Race]) -> str:
    """An SVG of each ratio and its interval, on a logarithmic axis."""
    others = [name for name in races[0].seconds if name != OURS]
    estimates = [[Estimate.of(race.ratios(name)) for name in others] for race in races]
    least = min(0.5, *(e.low for row in estimates for e in row)) / 1.2
    most = max(2.0, *(e.high for row in estimates for e in row)) * 1.2
    width, left, top, row_height, lane_height = 760, 140, 40, 46, 7
    bottom = top + row_height * len(races)
    parts = []

    def x_of(ratio: float) -> float:
        return left + (width - left - 20) * math.log(ratio / least, most / least)

    def text(x: float, y: float, words: str, anchor: str = "middle") -> None:
        parts.append(
            f'<text x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}">{words}</text>'
        )

    def line(
        x: float, y: float, move: str, colour: str = INK, thickness: float = 0.3
    ) -> None:
        parts.append(
            f'<path d="M{x:.1f} {y:.1f}{move}" stroke="{colour}" stroke-width="{thickness}"/>'
        )

    def marker(x: float, y: float, series: int) -> None:
        colour, outline = MARKERS[series]
        parts.append(f'<path d="M{x:.1f} {y:.1f}{outline}" fill="{colour}"/>')

    for series, name in enumerate(others):
        x = 30 + series * width / len(others)
        marker(x, 16, series)
        text(x + 10, 16, name, "start")
    for tick in (digit * 10.0**power for power in range(-3, 5) for digit in (1, 3)):
        if least <= tick <= most:
            line(x_of(tick), top, f"V{bottom}", thickness=1.5 if tick == 1 else 0.3)
            text(x_of(tick), bottom + 14, OURS if tick == 1 else f"{tick:g}×")
    for row, race in enumerate(races):
        middle = top + (row + 0.5) * row_height
        line(10, middle + row_height / 2, f"H{width - 20}")
        text(10, middle, race.workload, "start")
        for series, estimate in enumerate(estimates[row]):
            y = middle + (series - (len(others) - 1) / 2) * lane_height
            line(
                x_of(estimate.low),
                y,
                f"H{x_of(estimate.high):.1f}",
                MARKERS[series][0],
                1.5,
            )
            marker(x_of(estimate.median), y, series)
    text(
        (left + width) / 2,
        bottom + 38,
        "Time relative to mlrt, with 95% intervals. Further right is slower.",
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 54}"'
        f' viewBox="0 0 {width} {bottom + 54}" font-family="sans-serif" font-size="13" fill="{INK}">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
