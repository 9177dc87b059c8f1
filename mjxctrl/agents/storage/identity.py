"""What tells one environment from another, in a form that a run can store.

It must be the same in another process and in a later release. So it is made of public names and
arguments, digests of the user's own code, and digests of a user's compiled model.
"""

import dataclasses
import enum
import functools
import hashlib
import inspect
import os
import types
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import jax
import mujoco
import numpy as np
from pydantic import JsonValue

from mjxctrl.agents.storage import source
from mjxctrl.agents.storage.source import is_users, unwrapped
from mjxctrl.arguments import KeepsArguments, call_of
from mjxctrl.composer.entity import Entity
from mjxctrl.composer.environment import Environment, compiled_task
from mjxctrl.composer.observation.observable import Observable
from mjxctrl.composer.task import Task
from mjxctrl.composer.wrapper import Wrapper
from mjxctrl.composer.wrappers import unwrap
from mjxctrl.variations import Variation

Description = dict[str, JsonValue]
"""Flat, with keys such as "env.vary.body_mass.low"."""

# These set no public attribute that is a setting.
_BASES = {*Task.__mro__, *Entity.__mro__, *Variation.__mro__, *Wrapper.__mro__}
_LONGEST = 80  # A longer value is stored as a digest.
_DEEPEST = 24
_MODEL = {
    "body": "parentid pos quat ipos mass inertia gravcomp",
    "jnt": "type bodyid pos axis limited range stiffness margin solref solimp",
    "dof": "armature damping frictionloss",
    "geom": "type bodyid size pos quat contype conaffinity condim priority friction solref solimp "
    "margin gap rgba",
    "site": "type bodyid size pos quat",
    "cam": "bodyid mode pos quat fovy",
    "mesh": "vert",
    "hfield": "size data",
    "pair": "geom1 geom2 dim friction solref solimp margin",
    "exclude": "signature",
    "eq": "type obj1id obj2id data solref solimp",
    "tendon": "limited range stiffness damping frictionloss",
    "wrap": "objid prm",
    "actuator": "trntype trnid dyntype dynprm gainprm biasprm gear ctrlrange forcerange",
    "sensor": "objid dim cutoff",
    "key": "qpos qvel",
    "opt": "timestep gravity wind density viscosity impratio integrator cone solver iterations "
    "noslip_iterations tolerance disableflags enableflags",
}


class Identity(NamedTuple):
    task: str | None  # The id of the task inside, or its file.py:name, if it has either.
    task_options: dict[str, JsonValue]  # Those of `load` that JSON can hold.
    wrappers: dict[str, int]  # For `wrappers.wrap`.
    rest: Description  # Empty if those three make the environment again.


def identify(env: Environment) -> Identity:
    inner, counts = unwrap(env)
    describer = _Describer()
    describer.add("env", inner)
    rest = {key: x for key, x in describer.description.items() if not key.endswith("env.backend")}
    task = compiled_task(env).named or describer.task
    return Identity(task, describer.options, {x: int(n) for x, n in counts.items()}, rest)


class _Describer:
    def __init__(self) -> None:
        self.description: Description = {}
        self.task: str | None = None
        self.options: dict[str, JsonValue] = {}
        self._definitions: list[object] = []  # Functions and classes, which are described once.

    def add(self, key: str, value: object, within: tuple[object, ...] = ()) -> None:
        if _is_plain(value):
            self.description[key] = _short(_plain(value))
            return
        if (
            isinstance(value, Environment)
            and not self.task
            and not isinstance(value, Wrapper)
            and (loaded := compiled_task(value).loaded_as)
        ):
            parts = self._loaded(*loaded)
        else:
            if not isinstance(value, Mapping | list | tuple | set | frozenset):
                self.description[key] = _name(value)
            if len(within) > _DEEPEST or any(value is x for x in (*within, *self._definitions)):
                return
            if isinstance(value, type | types.FunctionType):
                self._definitions.append(value)
            parts = _parts(value)
        for name, part in parts:
            self.add(f"{key}.{name}", part, (*within, value))

    def _loaded(self, task: str, options: Mapping[str, object]) -> Iterator[tuple[str, object]]:
        """Keeps the options that `load` could be given again, and yields the others."""
        self.task = task
        for name, value in options.items():
            if name == "pixels" and isinstance(value, Mapping):
                self.options[name] = {key: _plain(x) for key, x in value.items()}
            elif _is_plain(value):
                self.options[name] = _plain(value)
            else:
                yield name, value


def _parts(value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping):
        for i, (key, x) in enumerate(value.items()):
            yield _key(key) or str(i), x
    elif isinstance(value, list | tuple):
        yield from ((str(i), x) for i, x in enumerate(value))
    elif isinstance(value, set | frozenset):
        yield "members", sorted(map(_key, value))
    elif isinstance(value, functools.partial):
        yield from {"function": value.func, "args": value.args, **value.keywords}.items()
    elif isinstance(value, types.MethodType):
        yield from {"function": value.__func__, "self": value.__self__}.items()
    elif isinstance(value, type):
        yield from _class_body(value)
    elif inspect.isfunction(function := unwrapped(value)):
        yield from _function(function)
    else:
        yield from (dict(_class_body(type(value))) | dict(_instance(value))).items()


def _instance(value: object) -> Iterator[tuple[str, object]]:
    """Our own defaults are left out, so that a later release can add an argument."""
    kind, arguments, declared = type(value), [], set[str]()
    if dataclasses.is_dataclass(kind):
        given = [x for x in dataclasses.fields(kind) if x.init]
        arguments = [(x.name, getattr(value, x.name), x.default) for x in given]
        declared = {
            x for base in filter(is_users, kind.__mro__) for x in inspect.get_annotations(base)
        }
    elif isinstance(value, KeepsArguments) and (call := call_of(value)):
        parameters = call.signature.parameters.values()
        arguments = [(x.name, call.arguments.get(x.name, x.default), x.default) for x in parameters]
        declared = set(call.signature.parameters) if is_users(kind.__init__) else declared
    for name, x, default in arguments:
        is_default = x is default or (_is_plain([x, default]) and _plain(x) == _plain(default))
        if x is not inspect.Parameter.empty and (name in declared or not is_default):
            yield name, x
    if all(is_users(x) or x in _BASES for x in kind.__mro__):
        for name, x in getattr(value, "__dict__", {}).items():
            is_cached = hasattr(getattr(kind, name, None), "__get__")
            if not (name.startswith("_") or is_cached) and _is_setting(x):
                yield name, x
    if isinstance(value, Task | Entity):
        yield "observables", {k: _sampling(x) for k, x in value.observables.items() if x.enabled}
    if isinstance(value, Entity):
        _, *attached = value.iter_entities()
        yield "entities", {x.namespace: x for x in attached if is_users(type(x))}
    if isinstance(value, Environment) and not isinstance(value, Wrapper):
        yield "model", _model(compiled_task(value).backend.mj_model)


def _sampling(observable: Observable) -> dict[str, object]:
    """Our own functions may be renamed."""
    return {k: x for k, x in _instance(observable) if k != "function" or is_users(x)}


def _class_body(kind: type) -> Iterator[tuple[str, object]]:
    """The methods and constants that the user wrote."""
    members = {k: x for base in filter(is_users, kind.__mro__[::-1]) for k, x in vars(base).items()}
    for name, x in members.items():
        x = getattr(x, "fget", None) or getattr(x, "func", None) or getattr(x, "__func__", x)
        is_written = name in ("__call__", "__post_init__") or not name.startswith("__")
        is_written |= name == "__init__" and not dataclasses.is_dataclass(kind)
        if is_written and (inspect.isfunction(unwrapped(x)) or _is_setting(x)):
            yield name, x


def _function(function: types.FunctionType) -> Iterator[tuple[str, object]]:
    """What a user's code reads from around it."""
    if not is_users(function):
        return
    if defaults := [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]:
        yield "defaults", defaults
    for name, x in source.outer_values(function):
        is_definition = isinstance(unwrapped(x), type | types.FunctionType)
        is_closed_over = name in function.__code__.co_freevars
        if _is_setting(x) or is_closed_over or (is_definition and is_users(unwrapped(x))):
            yield name, x


def _is_setting(value: object) -> bool:
    return _is_plain(value) or isinstance(value, Variation)


def _model(model: mujoco.MjModel) -> dict[str, str]:
    """A digest for each kind of element, of numbers rounded so that last bits do not count."""
    digests = {}
    for kind, fields in _MODEL.items():
        owner, prefix = (model.opt, "") if kind == "opt" else (model, f"{kind}_")
        numbers = np.hstack([np.ravel(getattr(owner, prefix + x)) for x in fields.split()])
        if numbers.size:
            digests[kind] = _digest((numbers.astype(float).round(9) + 0.0).astype("<f4").tobytes())
    return digests


def _is_plain(value: object) -> bool:
    """Whether JSON can hold it."""
    if isinstance(value, list | tuple | range):
        return all(map(_is_plain, value))
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return getattr(value.dtype, "kind", "key") in "biufUV"
    return isinstance(value, int | float | str | os.PathLike | None)


def _plain(value: object) -> JsonValue:
    if isinstance(value, list | tuple | range):
        return [_plain(x) for x in value]
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return value.tolist()  # type: ignore[no-any-return]
    return os.fspath(value) if isinstance(value, os.PathLike) else value  # type: ignore[return-value]


def _short(value: JsonValue) -> JsonValue:
    is_long = isinstance(value, str | list) and len(ascii(value)) > _LONGEST
    return _digest(ascii(value).encode()) if is_long else value


def _key(key: object) -> str:
    """Such as those of `vary`: a field, or a field with its rows and columns."""
    if isinstance(key, list | tuple):
        return ",".join(map(_key, key))
    if _is_plain(key) or isinstance(key, slice):
        return str(_plain(key))
    return str(getattr(key, "name", ""))


def _name(value: object) -> str:
    """Without its module, which depends on how a script is run. A user's function is its code."""
    if inspect.isfunction(function := unwrapped(value)) and is_users(function):
        return _digest(source.text(function).encode())
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return _digest(np.asarray(jax.random.key_data(value)).tobytes())
    return str(getattr(value, "__name__", type(value).__name__))


def _digest(content: bytes) -> str:
    return f"#{hashlib.sha256(content).hexdigest()[:10]}"
