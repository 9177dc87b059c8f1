"""Prints a jaxpr as C++ that is also CUDA. Only numbers reach it, and never a name or any text."""

import contextvars
import dataclasses
import importlib.resources
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jax.extend import core

from mjxctrl.physics.transforms.codegen import gathers, interpreter, loops
from mjxctrl.physics.transforms.codegen.arrays import Array
from mjxctrl.physics.transforms.codegen.graph import INT, Graph, counters
from mjxctrl.physics.transforms.codegen.nodes import (
    Address,
    Block,
    Carried,
    Constant,
    End,
    Input,
    Node,
    Operation,
    Read,
    Region,
    Store,
    Value,
    longest_unrolled,
)
from mjxctrl.physics.transforms.codegen.operations import C_TYPES, DEFINITIONS
from mjxctrl.physics.transforms.codegen.padding import innermost, padded, varies
from mjxctrl.physics.transforms.codegen.schedule import Schedule, Step
from mjxctrl.physics.transforms.codegen.scratch import Scratch, stored_type
from mjxctrl.physics.transforms.codegen.targets import CPU, THREAD, WARP, Target

_LARGEST_LOCAL = 12_000
"""Bytes of scratch. With more, a GPU is faster if a warp shares the work of an item."""
_LARGEST_SHARED = 48 * 1024  # What every GPU lets a block have.
_ALIGNMENT = 64


class Source(NamedTuple):
    """`compute(buffers, item, scratch, lane)` works on one item of a batch of arrays.

    `buffers` has the arguments and then the results, each with the batch as its first axis.
    """

    function: str
    scratch_bytes: int  # For one item.
    is_warp: bool

    @property
    def needs_buffer(self) -> bool:
        """Whether the scratch is too large for a GPU's shared memory, so that XLA must give it."""
        return self.is_warp and self.scratch_bytes > _LARGEST_SHARED

    def with_handler(self) -> str:
        """The whole of a library, whose `Handler` XLA can call."""
        layout = f"#define IS_WARP {self.is_warp:d}\n#define HAS_BUFFER {self.needs_buffer:d}\n"
        return self.standalone() + layout + _header("handler.h")

    def standalone(self) -> str:
        return _header("prelude.h") + self.function


def write(program: core.ClosedJaxpr, target: Target = CPU) -> Source:
    context = contextvars.copy_context()
    context.run(longest_unrolled.set, target.longest_unrolled)
    return context.run(_write, program, Graph(target))


def write_for_gpu(program: core.ClosedJaxpr) -> Source:
    source = write(program, WARP)
    return source if source.scratch_bytes > _LARGEST_LOCAL else write(program, THREAD)


def _write(program: core.ClosedJaxpr, graph: Graph) -> Source:
    given = [interpreter.type_of(x) for x in program.jaxpr.invars]
    inputs = [Array.in_memory(graph, x, Input(i, dtype)) for i, (x, dtype) in enumerate(given)]
    results = interpreter.run(graph, program, inputs)
    stores = [x.store_as_result(i) for i, x in enumerate(results, len(inputs)) if x.size]
    schedule = Schedule(graph.root, stores, graph.vector)
    scratch = Scratch(graph, schedule)
    printer = _Printer(graph, schedule, scratch)
    body = list(printer.region(graph.root))
    arrays = sorted(scratch.lengths.items(), key=lambda x: -x[0].itemsize)  # So none is padded.
    members = (f"{C_TYPES[x.name]} {x.name}[{n}];" for x, n in arrays)
    alone = "" if graph.is_warp else " __restrict__"  # It would let loads pass a barrier.
    lines = [
        f"constexpr int kArguments = {len(inputs)}, kBuffers = {len(inputs) + len(results)};",
        f"struct alignas({_ALIGNMENT}) Scratch {{ {' '.join(members)} }};",
        *map(printer.table, printer.tables),
        "FUNCTION void compute(void* const* buffers, int64_t item, Scratch& s, int lane) {",
        *(f"auto*{alone} {x.name} = s.{x.name};" for x in scratch.lengths),
        *(_pointer(i, x) for i, x in enumerate([*inputs, *results])),
        *(x for before, x in itertools.pairwise(["", *body]) if not before == x == loops.BARRIER),
        "}\n",
    ]
    return Source("\n".join(lines), padded(scratch.bytes, _ALIGNMENT), graph.is_warp)


class _Printer:
    def __init__(self, graph: Graph, schedule: Schedule, scratch: Scratch):
        self.tables: dict[Constant, str] = {}
        self._graph, self._schedule, self._buffers = graph, schedule, scratch.buffers
        self._names: dict[object, str] = {}
        self._step = Step(())
        self._hoisted: dict[str, str] = {}

    def region(self, region: Region) -> Iterator[str]:
        for step in self._schedule.steps[region]:
            self._step, self._hoisted = step, {}
            if step.kind == "gathers":
                self._step = Step(())
                yield from map(self._gather, step.nodes)
                continue
            for node in step.nodes:
                if step.domain and isinstance(node, Store) and node not in self._schedule.in_place:
                    yield from self._copy(node, node.previous)
            statements = [line for node in step.nodes for line in self._statements(node)]
            multiple = self._graph.vector if step.kind == "padded" else 1
            hoisted = (f"const auto {name} = {code};" for code, name in self._hoisted.items())
            if not step.domain:
                yield from statements
            elif self._graph.is_warp:
                yield from loops.across_warp(step.domain, statements)
            else:
                yield from loops.nested(step.domain, statements, hoisted, multiple)

    def table(self, constant: Constant) -> str:
        dtype = stored_type(constant.dtype)
        spare = np.pad(constant.numbers.astype(dtype).ravel(), (0, self._graph.vector - 1), "edge")
        is_plain = dtype == INT or (dtype.kind == "f" and np.isfinite(spare).all())
        plain = "{:d}" if dtype == INT else "{:.8e}" if dtype.itemsize == 4 else "{!r}"
        numbers = ",".join(map(plain.format, spare.tolist()) if is_plain else map(_literal, spare))
        return f"TABLE {C_TYPES[dtype.name]} {self.tables[constant]}[] = {{{numbers}}};"

    def _statements(self, node: Node) -> Iterator[str]:
        if isinstance(node, Operation):
            yield f"const {C_TYPES[node.dtype.name]} {self._name(node)} = {self._code(node)};"
            if node in self._buffers:
                yield f"{self._element(node, self._in_order(node))} = {self._name(node)};"
        elif isinstance(node, Store):
            if node not in self._schedule.in_place and not node.domain:
                yield from self._copy(node, node.previous)
            if self._graph.is_warp and not node.domain:
                yield loops.BARRIER  # Another thread may yet read the old value.
            for address, value in node.writes:
                yield f"{self._element(node, self._address(address))} = {self._value(value)};"
        elif isinstance(node, Block):
            yield from self._block(node)
        elif isinstance(node, End):
            yield from self._end(node)

    def _gather(self, node: Node) -> str:
        (read,) = node.operands
        assert isinstance(read, Read)
        assert isinstance(read.source, Node)
        index, graph = read.address.offset, self._graph
        spans = graph.table(gathers.spans(index, graph.vector).ravel())
        start = self._address(dataclasses.replace(read.address, offset=graph.constant(0, INT)))
        places = (f"&{self._element(*x)}" for x in ((node, "0"), (read.source, start)))
        tables = map(self._table_name, (index, spans))
        return f"gather({', '.join([*places, *tables])}, {len(index.numbers)});"

    def _table_name(self, constant: Constant) -> str:
        return self.tables.setdefault(constant, f"c{len(self.tables)}")

    def _block(self, block: Block) -> Iterator[str]:
        for carry in filter(self._schedule.carries.__contains__, block.carries):
            inside, initial = carry.inside, carry.initial
            if inside.size:
                yield from self._copy(inside, initial)  # type: ignore[arg-type]
            else:
                yield f"{C_TYPES[inside.dtype.name]} {self._name(carry)} = {self._value(initial)};"  # type: ignore[arg-type]
        yield f"{'if' if block.is_once else 'IN_TURN while'} ({self._name(block.carries[0])}) {{"
        yield from self.region(block.body)
        yield "}"

    def _end(self, end: End) -> Iterator[str]:
        assert end.region.block
        carries = [x for x in end.region.block.carries if x in self._schedule.carries]
        scalars = {self._name(x): self._value(x.following) for x in carries if not x.inside.size}  # type: ignore[arg-type]
        yield from (f"const auto {name}_next = {value};" for name, value in scalars.items())
        yield from (f"{name} = {name}_next;" for name in scalars)
        for carry in carries:
            if carry.inside.size:
                yield from self._copy(carry.inside, carry.following)  # type: ignore[arg-type]

    def _copy(self, target: Node, source: Node) -> Iterator[str]:
        if (buffer := self._buffers[target]) is not self._buffers[source]:
            around = loops.across_warp if self._graph.is_warp else loops.nested
            copy = f"{self._element(target, 'i0')} = {self._element(source, 'i0')};"
            yield from around((buffer.size,), [copy])

    def _code(self, operation: Operation) -> str:
        definition = DEFINITIONS[operation.name]
        code = (operation.dtype.kind != "f" and definition.integer_code) or definition.code
        return code.format(
            *map(self._value, operation.arguments), type=C_TYPES[operation.dtype.name]
        )

    def _value(self, value: Value) -> str:
        """GCC vectorises a loop only if the loads that do not change in it are made before it."""
        code, domain = self._expression(value), self._step.domain
        if self._graph.is_warp or not domain or "[" not in code or varies(value, innermost(domain)):
            return code
        return self._hoisted.setdefault(code, f"h{len(self._hoisted)}")

    def _expression(self, value: Value) -> str:
        if isinstance(value, Carried):
            return self._name(value.carry)
        if isinstance(value, Read):
            return self._load(value.source, self._address(value.address))
        if isinstance(value, Constant):
            if not value.domain:
                return _literal(value.numbers.flat[0])
            if value.strides is not None:
                return f"{C_TYPES[value.dtype.name]}({_sum(value)})"
        elif not value.domain or self._schedule.step_of[value] is self._step:
            return self._name(value)
        return self._load(value, self._in_order(value))

    def _load(self, source: Node | Input | Constant, index: str) -> str:
        if isinstance(source, Input):
            return f"b{source.number}[{index}]"
        if isinstance(source, Constant):
            element = f"{self._table_name(source)}[{index}]"
        else:
            element = self._element(source, index)
        is_as_stored = stored_type(source.dtype) == source.dtype
        return element if is_as_stored else f"{C_TYPES[source.dtype.name]}({element})"

    def _element(self, node: Node, index: str) -> str:
        buffer = self._buffers[node]
        if buffer.result is not None:
            return f"b{buffer.result}[{index}]"
        return f"{buffer.dtype.name}[{buffer.offset} + {index}]"

    def _address(self, address: Address) -> str:
        offset = address.offset
        terms = zip(address.values, address.strides, strict=True)
        parts = [self._value(x) + (f" * {stride}" if stride != 1 else "") for x, stride in terms]
        return " + ".join([*parts, self._value(offset) if offset.strides is None else _sum(offset)])

    def _in_order(self, value: Value) -> str:
        index = self._graph.locate(counters(value.domain), value.domain, value)
        return self._address(self._graph.address(index))

    def _name(self, owner: object) -> str:
        return self._names.setdefault(owner, f"v{len(self._names)}")


def _sum(constant: Constant) -> str:
    """Integers that grow evenly, in terms of the loops' indices."""
    strides = enumerate(reversed(constant.strides or ()))
    terms = [f"i{depth}" + (f" * {x}" if x != 1 else "") for depth, x in strides if x]
    start = int(constant.numbers.flat[0])
    return " + ".join([*terms, str(start)] if start or not terms else terms)


def _literal(number: np.generic) -> str:
    c_type, x = C_TYPES[number.dtype.name], number.item()
    if isinstance(x, float):
        if not math.isfinite(x):
            return f"{c_type}({'NAN' if math.isnan(x) else '-INFINITY' if x < 0 else 'INFINITY'})"
        text = f"{number!s}f" if c_type == "float" else repr(x)
    elif c_type == "int32_t" and abs(x) < 2**31:
        text = str(x)
    else:
        return f"{c_type}({int(x) % 2**64}ull)"
    return f"({text})" if text.startswith("-") else text


def _pointer(number: int, x: Array) -> str:
    c_type = C_TYPES[x.dtype.name]
    return f"{c_type}* __restrict__ b{number} = ({c_type}*)buffers[{number}] + item * {x.size};"


def _header(name: str) -> str:
    return importlib.resources.files(__package__).joinpath(name).read_text("utf-8")
