"""Reads a user's functions, so that a run can tell whether they have changed."""

import argparse
import ast
import dataclasses
import inspect
import sys
import types
from collections.abc import Iterator, Mapping


def is_users(definition: object) -> bool:
    """Not ours, Python's, or an installed library's, any of which an upgrade may rewrite."""
    is_module = isinstance(definition, types.ModuleType)
    module = str(getattr(definition, "__name__" if is_module else "__module__", "builtins"))
    if module.partition(".")[0] in ("mjxctrl", *sys.stdlib_module_names):
        return False
    file = str(getattr(sys.modules.get(module), "__file__", ""))
    return module == "__main__" or "-packages" not in file


def unwrapped(value: object) -> object:
    """The function inside `jax.jit` or another decorator."""
    return inspect.unwrap(value) if callable(value) else value


def text(function: types.FunctionType) -> str:
    """Without layout, comments or docstrings; or the bytecode, if there is no file to read."""
    code = function.__code__
    try:
        module = ast.parse("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):
        module = ast.Module([], [])
    # A line may have several lambdas, so this one is found by where its last instruction stands.
    places = ((line, start) for line, _, start, end in [*code.co_positions()][::-1] if start or end)
    place = next(places, (0, 0))
    around = [
        x
        for x in ast.walk(module)
        if isinstance(x, ast.FunctionDef | ast.Lambda)
        and getattr(x, "name", "<lambda>") == code.co_name
        and (x.lineno, x.col_offset) <= place <= (x.end_lineno, x.end_col_offset)
    ]
    if not around:
        return repr([(x.co_code, x.co_names, _constants(x)) for x in _nested(code)])
    node = around[-1]
    if isinstance(node, ast.Lambda):
        return ast.unparse(node)
    return "\n".join(map(ast.unparse, node.body[ast.get_docstring(node) is not None :]))


def outer_values(function: types.FunctionType) -> Iterator[tuple[str, object]]:
    """The globals that it names, and its closure.

    Of a dictionary, a module, a dataclass or parsed arguments, it gives only the entries that the
    code names, and so not a seed or an output folder beside them.
    """
    codes = list(_nested(function.__code__))
    words = {x for code in codes for x in (*code.co_names, *code.co_consts) if isinstance(x, str)}
    names = {x for code in codes for x in code.co_names} & function.__globals__.keys()
    cells = zip(codes[0].co_freevars, function.__closure__ or (), strict=True)
    values = {name: function.__globals__[name] for name in sorted(names)}
    values |= {name: x.cell_contents for name, x in cells if x != types.CellType()}
    values.pop("__class__", None)  # What `super()` reads.
    for name, value in values.items():
        if isinstance(value, list) and "append" in words:  # A log, and not a setting.
            continue
        if (entries := _entries(value)) is None:
            yield name, value
        else:
            yield from ((f"{name}.{key}", entries[key]) for key in sorted(words & entries.keys()))


def _entries(value: object) -> Mapping[str, object] | None:
    if isinstance(value, types.ModuleType):
        return vars(value) if is_users(value) else {}
    if isinstance(value, argparse.Namespace | types.SimpleNamespace):
        return vars(value)
    if dataclasses.is_dataclass(kind := type(value)) and is_users(kind) and not callable(value):
        return {x.name: getattr(value, x.name, None) for x in dataclasses.fields(kind)}
    return value if isinstance(value, Mapping) else None


def _constants(code: types.CodeType) -> list[object]:
    """Those whose text is the same in every process."""
    return [x for x in code.co_consts if not isinstance(x, types.CodeType | frozenset)]


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)
