"""Markdown tables, which every benchmark prints and report.py copies into the docs."""

from collections.abc import Iterable


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def heading(first: str, *figures: str) -> str:
    """The first column holds names, and the others are aligned to the right."""
    return f"{row(first, *figures)}\n|---|{'--:|' * len(figures)}"


def of_rates(titles: Iterable[str], rates: dict[str, float], baseline: str) -> str:
    """Each contender's rate, and its ratio to the baseline's."""
    rows = (row(x, f"{rate:,.0f}", f"{rate / rates[baseline]:.2f}") for x, rate in rates.items())
    return "\n".join([heading(*titles), *rows])
