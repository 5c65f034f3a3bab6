"""Figures, their targets, and the table that shows them."""

import operator
from dataclasses import dataclass

# What a value in seconds, bytes or events per second is multiplied by, to show it in each unit.
SCALES = {"ms": 1e3, "MB": 1e-6, "/s": 1, "": 1}
COMPARISONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt}


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Figure:
    value: float
    unit: str
    label: str = ""

    def __str__(self):
        return f"{number(self.value * SCALES[self.unit])} {self.unit} {self.label}".replace(" /", "/").strip()


@dataclass(frozen=True)
class Row:
    """`score` is what the target is about, in `unit`. A row with no target is there to be known."""

    work: str
    ours: Figure
    reference: Figure | None
    score: float
    unit: str
    target: tuple[str, float] | None

    @property
    def missed(self):
        return self.target is not None and not COMPARISONS[self.target[0]](self.score, self.target[1])

    def cells(self):
        target = f"{self.target[0]} {number(self.target[1])}{self.unit}" if self.target else "-"
        verdict = "-" if not self.target else "MISSED" if self.missed else "met"
        score = f"{number(self.score)}{self.unit}" if self.reference else "-"
        return self.work, str(self.ours), str(self.reference or "-"), score, target, verdict


def faster(work, ours, reference, target=None):
    return Row(work, ours, reference, reference.value / ours.value, "x faster", target)


def multiple(work, ours, reference, target):
    return Row(work, ours, reference, ours.value / reference.value, "x", target)


def share(work, ours, reference, target):
    return Row(work, ours, reference, 100 * ours.value / reference.value, "%", target)


def growth(work, ours, reference, target):
    return Row(work, ours, reference, 100 * (ours.value / reference.value - 1), "% growth", target)


def absolute(work, ours, target):
    return Row(work, ours, None, ours.value * SCALES[ours.unit], f" {ours.unit}", target)


def render(rows):
    """As Markdown, so that it reads in a terminal and can be pasted into a page."""
    lines = [("Work", "fastlymcpd", "Reference", "Ratio", "Target", "Verdict"), *(row.cells() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
