"""From what the command line calls a task to an environment: an id, file.py:name or module:name."""

import functools
import importlib
import importlib.machinery
import importlib.util
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import cast

from mjxctrl import registry
from mjxctrl.composer.env import Env
from mjxctrl.composer.environment import Environment, compiled_task
from mjxctrl.composer.task import Task
from mjxctrl.errors import UsageError, unknown


def is_reference(name: str) -> bool:
    """Whether it names the user's own code."""
    return ":" in name


def load(name: str, backend: str | None, otherwise: str = "mjx", **options: object) -> Environment:
    """Without a `backend`, a user's own environment keeps its own, and the rest get `otherwise`."""
    defaults = {"backend": backend or otherwise} | options
    if not is_reference(name):
        return registry.load(name, **defaults)  # type: ignore[arg-type]
    found = _find(name)
    if callable(found) and not isinstance(found, Task | Environment):
        found = _call(name, found, {"backend": backend} if backend else {})
    if isinstance(found, str):
        env: Environment = registry.load(found, **defaults)  # type: ignore[arg-type]
    elif isinstance(found, Task):
        env = Env(found, **registry.options_of(found) | defaults)  # type: ignore[arg-type]
    elif isinstance(found, Environment):
        changes = options | ({"backend": backend} if backend not in (None, found.backend) else {})
        env = _changed(name, found, changes) if changes else found
    else:
        raise UsageError(
            f"{name} gives {type(found).__name__}. Name a Task, an Env, or a function that "
            f"returns one."
        )
    compiled_task(env).named = name
    return env


def _find(name: str) -> object:
    """What the reference names, or an id that its module has registered."""
    source, _, attribute = name.rpartition(":")
    module = _import(source)
    if attribute in registry.names():
        return attribute
    if not hasattr(module, attribute):
        raise unknown(f"name in {source}", attribute, (x for x in dir(module) if x[0] != "_"))
    return getattr(module, attribute)


def _call(name: str, function: object, options: dict[str, str]) -> object:
    """It is given those of the options that it has an argument for."""
    assert callable(function)
    signature = inspect.signature(function)
    given = {x: y for x, y in options.items() if x in signature.parameters}
    try:
        signature.bind(**given)
    except TypeError as error:
        raise UsageError(f"Cannot call {name} ({error}). Give its arguments defaults.") from None
    return function(**given)


def _changed(name: str, env: Environment, changes: dict[str, object]) -> Environment:
    if type(env) is not Env:
        raise UsageError(
            f"{name} is wrapped, so its {' and '.join(changes)} cannot change here. Set that in "
            f"your code, or name a function that has a `backend` argument."
        )
    return cast(Env, compiled_task(env).remake(**changes))


def _import(source: str) -> ModuleType:
    """An error in the user's code keeps its traceback."""
    if source.lower().endswith(".py"):
        return _run_file(Path(source).resolve())
    sys.path.append(".")
    parts = source.split(".")
    try:
        if all(map(str.isidentifier, parts)):
            return importlib.import_module(source)
    except ModuleNotFoundError as error:
        if not f"{source}.".startswith(f"{error.name}."):
            raise
    raise UsageError(f"There is no module {source!r}. Write file.py:name or module:name.")


@functools.cache
def _run_file(path: Path) -> ModuleType:
    """As Python runs a script, so that it finds the modules beside it."""
    if not path.is_file():
        raise UsageError(f"There is no file {path}. Write file.py:name or module:name.")
    name = f"_task_{len(sys.modules)}"  # Its own could be a library's.
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))
    loader.exec_module(module)
    return module
