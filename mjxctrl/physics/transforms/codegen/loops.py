"""Prints the loops around statements that run at each point of a domain, in any order."""

import math
from collections.abc import Iterable

from mjxctrl.physics.transforms.codegen.nodes import Shape
from mjxctrl.physics.transforms.codegen.padding import padded

BARRIER = "__syncwarp();"


def nested(
    domain: Shape, statements: Iterable[str], hoisted: Iterable[str] = (), multiple: int = 1
) -> list[str]:
    """For one thread. What is `hoisted` comes before the innermost loop, which may be padded."""
    *outer, (inner, length, _) = _axes(domain)
    opening = [f"IN_TURN for (int {i} = 0; {i} < {n}; {i}++) {{" for i, n, _ in outer] or ["{"]
    loop = f"INDEPENDENT for (int {inner} = 0; {inner} < {padded(length, multiple)}; {inner}++) {{"
    return [*opening, *hoisted, loop, *statements, *"}" * (len(opening) + 1)]


def across_warp(domain: Shape, statements: Iterable[str]) -> list[str]:
    """The threads take the points in turn. They wait for each other before and after."""
    indices = ", ".join(f"{i} = point / {stride}u % {n}u" for i, n, stride in _axes(domain))
    loop = f"FOR_OWN_POINTS({math.prod(domain)}) {{ const int {indices};"
    return [BARRIER, loop, *statements, "}", BARRIER]


def _axes(domain: Shape) -> list[tuple[str, int, int]]:
    """The index, length and stride of each loop. There is at least one."""
    last = len(domain) - 1
    axes = [(f"i{last - k}", n, math.prod(domain[k + 1 :])) for k, n in enumerate(domain) if n > 1]
    return axes or [("i0", 1, 1)]
