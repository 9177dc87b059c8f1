"""Drops what no result needs, finds the updates that can be in place, and fuses loops."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from mjxctrl.physics.transforms.codegen.gathers import is_gather
from mjxctrl.physics.transforms.codegen.nodes import (
    Address,
    Blank,
    Block,
    Carried,
    Carry,
    Node,
    Operation,
    Region,
    Shape,
    Store,
    Value,
    is_memory,
    sources,
)
from mjxctrl.physics.transforms.codegen.padding import may_overrun

Kind = Literal["plain", "padded", "gathers"]


class Use(NamedTuple):
    user: Node  # In the region of what is used: for a use inside a block, that block.
    address: Address | None = None  # Where it is read, if it is read as memory.
    update: Store | Carry | None = None  # What makes a new version of it, right in its region.


@dataclasses.dataclass(eq=False)
class Step:
    """Statements that share a nest of loops, or none, or else one block."""

    domain: Shape | None  # None for a block.
    kind: Kind = "plain"
    nodes: list[Node] = dataclasses.field(default_factory=list)


class Schedule:
    """The order of all that the `results` need.

    Attributes:
      uses: Of each node that is needed.
      carries: Those that are needed.
      in_place: The updates that may overwrite what they update. The others copy it first.
      steps: Of each region.
      step_of: Each node.
    """

    def __init__(self, root: Region, results: Sequence[Node], vector: int):
        self._vector = vector
        self.uses: dict[Node, list[Use]] = {x: [] for x in results}
        self.carries: set[Carry] = set()
        self.in_place: set[Store | Carry] = set()
        self.steps: dict[Region, list[Step]] = {}
        self.step_of: dict[Node, Step] = {}
        self._find_uses(results)
        self._readers = self._find_updates_in_place()
        self._order(root)

    def _find_uses(self, results: Sequence[Node]) -> None:
        waiting = list(results)
        while waiting:
            for node, use in self._needs(waiting.pop()):
                if node not in self.uses:
                    self.uses[node] = []
                    waiting.append(node)
                while use and use.user.region is not node.region:
                    assert use.user.region.block
                    use = Use(use.user.region.block)
                self.uses[node] += [use] if use else []

    def _needs(self, node: Node) -> Iterator[tuple[Node, Use | None]]:
        for value in node.operands:
            yield from _reads(node, value)
        if isinstance(node, Store):
            yield node.previous, Use(node, update=node)
        elif isinstance(node, Block):
            yield from [(node.end, None), (node.carries[0].inside, None)]
        elif isinstance(node, Carried):
            carry, block = node.carry, node.carry.block
            yield block, None if node is carry.inside else Use(node)
            yield carry.inside, None
            if node is carry.inside:
                self.carries.add(carry)
                if node.size:
                    yield carry.initial, Use(block, update=carry)  # type: ignore[misc]
                    yield carry.following, Use(block.end)  # type: ignore[misc]
                else:
                    yield from _reads(block, carry.initial)  # type: ignore[arg-type]
                    yield from _reads(block.end, carry.following)  # type: ignore[arg-type]

    def _find_updates_in_place(self) -> dict[Node, list[tuple[Node, Address | None]]]:
        """An update is in place if it is the last use. Gives what each other user must precede."""
        readers = collections.defaultdict(list)
        for node, uses in self.uses.items():
            if not (uses and is_memory(node)):
                continue
            *others, last = sorted(uses, key=lambda x: x.user.order)
            if last.update and not any(x.user is last.user for x in others):
                self.in_place.add(last.update)
                for use in others:
                    readers[use.user].append((last.user, use.address))
        return readers

    def _order(self, region: Region) -> None:
        """From the last node back, each joins the latest loop that it can, short of any block."""
        steps: list[Step] = []  # The last comes first.
        rank: dict[Node, int] = {}
        first_open = 0
        for node in reversed(region.nodes):
            if node not in self.uses:
                continue
            domain = None if isinstance(node, Block) else node.domain
            kind = self._kind(node)
            if isinstance(node, Blank) and self.uses[node]:  # It lives from its first use.
                chosen = max(rank[x.user] for x in self.uses[node])
            else:
                earliest = (
                    max(first_open, *self._ranks(node, rank), 0) if domain else len(steps) - 1
                )
                candidates = range(max(earliest, first_open), len(steps))
                kinds = ((i, (steps[i].domain, steps[i].kind)) for i in candidates)
                chosen = next((i for i, own in kinds if own == (domain, kind)), len(steps))
            if chosen == len(steps):
                steps.append(Step(domain, kind))
            rank[node], self.step_of[node] = chosen, steps[chosen]
            steps[chosen].nodes.append(node)
            if isinstance(node, Block):
                first_open = len(steps)
                self._order(node.body)
        for step in steps:
            step.nodes.reverse()
        self.steps[region] = steps[::-1]

    def _kind(self, node: Node) -> Kind:
        if is_gather(node, self._vector):
            return "gathers"
        return "padded" if may_overrun(node, self._vector) else "plain"

    def _ranks(self, node: Node, rank: dict[Node, int]) -> Iterator[int]:
        """A node can share a loop with a later one only if both are at the same point in it."""
        for use in self.uses[node]:
            yield rank[use.user] + (not isinstance(node, Operation) or use.address is not None)
        for update, address in self._readers.get(node, ()):
            is_same = isinstance(update, Store) and any(address == x for x, _ in update.writes)
            yield rank[update] + (not is_same)


def _reads(user: Node, value: Value) -> Iterator[tuple[Node, Use]]:
    return ((node, Use(user, address)) for node, address in sources(value))
