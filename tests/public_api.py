"""Lists all that is public: names, arguments and their defaults, task ids, commands and flags.

`python -m tests.public_api > tests/released_api.json`, run at a release, records its list.
"""

import dataclasses
import enum
import inspect
import json
import types

import typer.main

import mjxctrl
from mjxctrl import registry
from mjxctrl.cli import app


def listing():
    """By dotted name: a list of parameters for what can be called, and else a value or None."""
    found = dict(members_of_module(mjxctrl, "mjxctrl"))
    found |= {f"task {x}": sorted(registry._find(x).arguments) for x in mjxctrl.names()}
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [x for x in command.params if x.param_type_name == "argument"]
        found[f"command {name}"] = [
            x.name if x.required else f"{x.name}={x.default!r}" for x in arguments
        ]
        for option in (x for x in command.params if x not in arguments):
            usage = "required" if option.required else f"default {str(option.default)!r}"
            found |= {f"command {name} {flag}": usage for flag in option.opts}
    return found


def members_of_module(module, path):
    for name in module.__all__:
        value = getattr(module, name)
        if isinstance(value, types.ModuleType):
            yield from members_of_module(value, f"{path}.{name}")
        elif isinstance(value, type):
            yield from members_of_class(value, f"{path}.{name}")
        else:
            yield f"{path}.{name}", parameters(value)


def members_of_class(kind, path):
    if issubclass(kind, enum.Enum):
        yield from ((f"{path}.{name}", repr(x.value)) for name, x in kind.__members__.items())
        return
    ours = [x for x in kind.__mro__ if x.__module__.startswith("mjxctrl")]
    yield path, parameters(kind.__new__ if issubclass(kind, tuple) else kind.__init__)
    fields = [x.name for x in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    for name in sorted({*fields, *(x for base in ours for x in vars(base))}):
        if not name.startswith("_") or name in ("__call__", "__getitem__"):
            yield f"{path}.{name}", parameters(getattr(kind, name, None))


def parameters(value):
    """Each is "name", "name=default" or "*name". Those that must be named come after "*"."""
    if not inspect.isfunction(value) and not inspect.ismethod(value):
        return None
    listed = []
    for x in inspect.signature(value).parameters.values():
        if x.kind is x.KEYWORD_ONLY and "*" not in listed:
            listed.append("*")
        stars = {x.VAR_POSITIONAL: "*", x.VAR_KEYWORD: "**"}.get(x.kind, "")
        default = getattr(x.default, "__name__", None) or repr(x.default)
        if not x.name.startswith("_"):
            listed.append(stars or x.name + ("" if x.default is x.empty else f"={default}"))
    return listed


def breaks(key, old, new):
    """Whether some call that `old` took is refused or means something else."""
    if old is None or isinstance(old, str):
        return old is not None and old != new
    if not isinstance(new, list):
        return True
    if key.startswith("task "):
        return not set(old) <= set(new)
    by_position = old[: old.index("*")] if "*" in old else [x for x in old if x != "**"]
    if not all(is_kept(x, y) for x, y in zip(by_position, [*new, *[""] * len(old)], strict=False)):
        return True
    lost = [x for x in old if x != "*" and not any(is_kept(x, y) for y in new)]
    newly_required = [x for x in new if "=" not in x and "*" not in x and x not in old]
    return bool(lost or newly_required)


def is_kept(old, new):
    return new == old or ("=" not in old and new.startswith(f"{old}="))


if __name__ == "__main__":
    lines = (f"{json.dumps(key)}: {json.dumps(x)}" for key, x in sorted(listing().items()))
    print("{", ",\n".join(lines), "}", sep="\n")
