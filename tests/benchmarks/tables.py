"""Prints medians, spread and ratios."""

from collections.abc import Mapping, Sequence
from statistics import median


def spread(values: Sequence[float]) -> str:
    return f"{median(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def compare(title: str, rows: Mapping[str, Sequence[float]], against: Sequence[str]) -> None:
    """Each row, and its ratio to the lowest of the rows that `against` names."""
    best = min(against, key=lambda name: median(rows[name]))
    print(f"\n{title}: median (least to most), and times {best}")
    for name, values in rows.items():
        print(f"  {name:30} {spread(values):>34} {median(values) / median(rows[best]):6.2f}")
