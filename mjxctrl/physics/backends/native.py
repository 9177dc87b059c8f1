"""The `mujoco` backend: C MuJoCo behind one host callback an operation."""

import functools
import math
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Literal, TypeVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.backends.host import TERRAIN, Bounds, OneByOne, Simulations
from mjxctrl.physics.fields import INPUTS, OUTPUTS, POSES, Array, Between, Fields, HostFields
from mjxctrl.physics.model import constants, conversion
from mjxctrl.physics.transforms.batching import per_environment
from mjxctrl.physics.transforms.callbacks import call_host
from mjxctrl.physics.transforms.platforms import usable_cores
from mjxctrl.physics.transforms.subsets import Parallelism
from mjxctrl.timestep import Status

_STAGE = mujoco.mjtStage
_POSITIONS, _VELOCITIES, _ALL = map(
    int, (_STAGE.mjSTAGE_POS, _STAGE.mjSTAGE_VEL, _STAGE.mjSTAGE_ACC)
)
_COPIES_KEPT = 8
_FEWEST_TERRAINS = 8  # At once. Each needs a whole copy of the model, textures and all.

Operation = Callable[[np.ndarray, HostFields, np.ndarray], HostFields]
"""Takes the `state`, `fields` and `mask` of `host`, and returns fields and the new `state`."""
Packed = TypeVar("Packed", jax.Array, np.ndarray)
Use = Literal["simulation", "constants"]


class NativeBackend(Backend):
    """Keeps the float64 state beside JAX's, bit-cast, so that float32 rounding never feeds back."""

    name = "mujoco"
    is_differentiable = False
    parallelism = Parallelism.HOST

    def __init__(
        self, mj_model: mujoco.MjModel, contact_slots: int | None, extra_fields: tuple[str, ...]
    ):
        super().__init__(mj_model, contact_slots, extra_fields)
        self._lock, kept = threading.Lock(), functools.lru_cache(_COPIES_KEPT)
        self._simulations = kept(self._make_simulations)
        self._one_by_one = kept(lambda names: OneByOne(self.model_for(names)))
        self._bounds = kept(lambda count, names: Bounds(self.model_for(names), count, names))
        listed = ("most_contacts",) if "contact" in extra_fields else ()
        self._computed = (*OUTPUTS, *self.blank_extra_fields, *listed, "status")

    def step(
        self,
        inputs: Fields,
        overrides: Fields,
        substeps: int,
        mask: ArrayLike | None = None,
        then_forward: bool = False,
    ) -> Fields:
        def step(state: np.ndarray, fields: HostFields, mask: np.ndarray) -> HostFields:
            simulations = self._simulations(len(state), tuple(fields))
            stage = _ALL if then_forward else _VELOCITIES
            results = simulations.step(state, fields, mask, substeps, stage)
            return self._with_extra(
                results, state, fields, substeps * mask, then_forward | ~mask, mask
            )

        returned = self.examples((*INPUTS, *self._computed))
        return self._call(step, inputs, overrides, returned, True if mask is None else mask)

    def forward(self, inputs: Fields, overrides: Fields, actuation: bool) -> Fields:
        return self._forward(inputs, overrides, self._computed, _ALL, actuation)

    def kinematics(self, inputs: Fields, overrides: Fields) -> Fields:
        return self._forward(inputs, overrides, POSES, _POSITIONS)

    def count_contacts(
        self, inputs: Fields, overrides: Fields, enough: int, between: Between | None
    ) -> Array:
        if between:
            return self._count_between(inputs, overrides, (between,), in_gap=False)[0]
        return self._forward(inputs, overrides, ("ncon",), _POSITIONS)["ncon"]

    def touching(
        self, inputs: Fields, overrides: Fields, pairs: tuple[Between, ...], in_gap: bool
    ) -> Array:
        return self._count_between(inputs, overrides, pairs, in_gap) > 0

    def constants(self, inputs: Fields, overrides: Fields, wanted: tuple[str, ...]) -> Fields:
        def refresh(state: np.ndarray, fields: HostFields, mask: np.ndarray) -> HostFields:
            simulations = self._simulations(len(state), tuple(fields), "constants")
            return simulations.constants(state, fields, wanted)

        sources = {name: x for name, x in overrides.items() if name != TERRAIN}
        results = self._call(refresh, inputs, sources, self.examples(wanted))
        found = {name: results[name] for name in wanted}
        if not conversion.would_couple_dofs(self.mj_model, overrides):
            return found
        mass = overrides.get("body_mass", self.mj_model.body_mass)
        return constants.with_simple_weights(self.mj_model, mass, found)

    def describe(self) -> dict[str, str]:
        return {"all": "C MuJoCo"}

    def advice_on_overflow(self, most_contacts: int) -> str:
        if most_contacts > self.slots:
            return super().advice_on_overflow(most_contacts)
        return "C MuJoCo ran out of memory for contacts. Raise the model's <size memory>."

    def own_fields(self, mj_data: mujoco.MjData) -> Fields:
        state = np.concatenate([np.ravel(getattr(mj_data, name)) for name in INPUTS], dtype=float)
        return {"precise": state.view(np.uint32)}

    def load_state(self, inputs: Fields, mj_data: mujoco.MjData) -> None:
        precise = _unpack(np.asarray(inputs["precise"]).view(float)[None], self.examples(INPUTS))
        for name in INPUTS:
            values = conversion.restore_precision(np.asarray(inputs[name]), precise[name][0])
            setattr(mj_data, name, values)

    def _make_simulations(
        self, count: int, overridden: tuple[str, ...], use: Use = "simulation"
    ) -> Simulations:
        """Each `use` gets its own."""
        return Simulations(self.model_for(overridden), count, overridden)

    def _with_extra(
        self, results: HostFields, state: np.ndarray, fields: HostFields, *what_was_done: np.ndarray
    ) -> HostFields:
        if not self.extra_fields:
            return results
        extra = self._one_by_one(tuple(fields)).extra_fields(
            state, fields, self.extra_fields, self.slots, *what_was_done
        )
        overflows = int(Status.CONTACT_OVERFLOW) * (extra.get("most_contacts", 0) > self.slots)
        return results | extra | {"status": results["status"] | overflows}

    def _forward(
        self,
        inputs: Fields,
        overrides: Fields,
        wanted: tuple[str, ...],
        stage: int,
        actuation: bool = True,
    ) -> Fields:
        def forward(state: np.ndarray, fields: HostFields, mask: np.ndarray) -> HostFields:
            simulations = self._simulations(len(state), tuple(fields))
            results = simulations.forward(state, fields, stage, actuation)
            if stage != _ALL:
                return results
            return self._with_extra(results, state, fields, 0 * mask, mask, mask & actuation)

        return self._call(forward, inputs, overrides, self.examples(wanted))

    def _count_between(
        self, inputs: Fields, overrides: Fields, pairs: tuple[Between, ...], in_gap: bool
    ) -> Array:
        def count(state: np.ndarray, fields: HostFields, mask: np.ndarray) -> HostFields:
            return self._one_by_one(tuple(fields)).count(state, fields, pairs, in_gap)

        shapes = {"ncon": np.zeros(len(pairs), np.int32)}
        return self._call(count, inputs, overrides, shapes)["ncon"]

    def _call(
        self,
        operation: Operation,
        inputs: Fields,
        overrides: Fields,
        returned: HostFields,
        mask: ArrayLike = True,
    ) -> Fields:
        """The results of `operation` that are in `returned`, which has an example of each."""
        # Each array adds to a callback's cost, so the fields cross as one, but for a terrain,
        # which is large. They cross as integers because the callback's thread does not see a
        # `jax.enable_x64` context.
        real = jnp.result_type(float)
        compiled = self.examples(tuple(sorted(overrides.keys() - {TERRAIN})))
        states = self.examples(INPUTS)
        given = states | compiled | {"mask": np.array(True)}
        bounded = conversion.BOUNDED.intersection(overrides)
        words = sum(np.size(x) for x in returned.values()) * real.itemsize // 4

        def on_host(
            packed: np.ndarray, precise: np.ndarray, terrain: np.ndarray | None = None
        ) -> tuple[np.ndarray, ...]:
            rounded, state = packed.view(real), precise.view(float)
            state = conversion.restore_precision(rounded[:, : state.shape[1]], state)
            values, count = _unpack(rounded, given), len(state)
            fields = {x: conversion.restore_precision(values[x], compiled[x]) for x in compiled}
            fields |= {} if terrain is None else {TERRAIN: terrain}
            size = count if terrain is None else max(_FEWEST_TERRAINS, usable_cores())
            packed = np.empty((count, words), np.uint32)
            with self._lock:
                fields |= self._bounds(count, bounded).fit(fields) if bounded else {}
                for group in (slice(start, start + size) for start in range(0, count, size)):
                    own = {name: x[group] for name, x in fields.items()}
                    results = operation(state[group], own, values["mask"][group] != 0)
                    state[group] = results["state"]
                    results = _unpack(state[group], states) | results
                    _pack(np, [results[name] for name in returned], out=packed[group].view(real))
            return packed, state.view(np.uint32)

        def on_batch(values: dict[str, jax.Array], precise: jax.Array) -> Fields:
            packed = _pack(jnp, [values[name] for name in given], dtype=real).view(jnp.uint32)
            terrain = [values[TERRAIN].astype(jnp.float32)] if TERRAIN in values else []
            shapes = jax.ShapeDtypeStruct((len(packed), words), jnp.uint32), precise
            packed, precise = jax.tree.leaves(call_host(on_host, shapes, packed, precise, *terrain))
            results = _unpack(packed.view(real), returned)
            for name, example in returned.items():
                results[name] = results[name].astype(jax.dtypes.canonicalize_dtype(example.dtype))
            return {**results, "precise": precise}

        values = {name: inputs[name] for name in INPUTS} | {"mask": mask}
        return per_environment(on_batch)(values | overrides, inputs["precise"])


def _pack(xp: ModuleType, arrays: list[Packed], **options: object) -> Packed:
    """Arrays of shape (count, ...) side by side as one of shape (count, total)."""
    rows = [x.reshape(len(x), math.prod(x.shape[1:])) for x in arrays]
    return xp.concatenate(rows, axis=1, **options)


def _unpack(packed: Packed, examples: HostFields) -> dict[str, Packed]:
    """The inverse of `_pack`, given one environment's example of each array."""
    fields, start = {}, 0
    for name, example in examples.items():
        fields[name] = packed[:, start : start + example.size].reshape(len(packed), *example.shape)
        start += example.size
    return fields
