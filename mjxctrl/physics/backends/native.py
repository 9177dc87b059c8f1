"""The `mujoco` backend: C MuJoCo's `Batch` behind one host callback an operation."""

import copy
import functools
import math
import threading
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco.batch import Batch

from mjxctrl.physics import conversion
from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.batching import per_environment
from mjxctrl.physics.cores import usable_cores
from mjxctrl.physics.fields import INPUTS, OUTPUTS, POSES, Between, Fields
from mjxctrl.timestep import Status

_STAGE, _WARNING = mujoco.mjtStage, mujoco.mjtWarning
_FLAGS = {
    Status.DIVERGED: [_WARNING.mjWARN_BADQPOS, _WARNING.mjWARN_BADQVEL, _WARNING.mjWARN_BADQACC],
    Status.BAD_ACTION: [_WARNING.mjWARN_BADCTRL],
    Status.CONTACT_OVERFLOW: [_WARNING.mjWARN_CONTACTFULL, _WARNING.mjWARN_CNSTRFULL],
}
_BATCHES_KEPT = 8
_TERRAINS_AT_ONCE = 8  # Each needs a whole copy of the model, textures and all.

Operation = Callable[[Batch], Fields | None]
"""Returns those of its results that cannot be bound."""
Use = Literal["simulation", "unactuated", "constants"]
"""Each has batches of its own, since `set_const` leaves its results in a batch's model."""


class NativeBackend(Backend):
    """Keeps the float64 state beside JAX's, bit-cast, so that float32 rounding never feeds back."""

    name = "mujoco"

    def __init__(self, mj_model: mujoco.MjModel):
        super().__init__(mj_model)
        self._lock = threading.Lock()
        self._batch = functools.lru_cache(_BATCHES_KEPT)(self._make_batch)

    def step(self, inputs: Fields, overrides: Fields, substeps: int) -> Fields:
        def step(batch: Batch) -> None:
            batch.step(nstep=substeps, stage=_STAGE.mjSTAGE_VEL)

        return self._call(step, inputs, overrides, (*INPUTS, *OUTPUTS, "status"))

    def forward(self, inputs: Fields, overrides: Fields, actuation: bool) -> Fields:
        use: Use = "simulation" if actuation else "unactuated"
        return self._call(Batch.forward, inputs, overrides, (*OUTPUTS, "status"), use)

    def kinematics(self, inputs: Fields, overrides: Fields) -> Fields:
        return self._call(_position_stage, inputs, overrides, POSES)

    def count_contacts(
        self, inputs: Fields, overrides: Fields, enough: int, between: Between | None
    ) -> jax.Array:
        count = functools.partial(_count_between, between, False) if between else _position_stage
        return self._call(count, inputs, overrides, ("ncon",))["ncon"]

    def touching(
        self, inputs: Fields, overrides: Fields, pairs: tuple[Between, ...], in_gap: bool
    ) -> jax.Array:
        counts = (functools.partial(_count_between, x, in_gap) for x in pairs)
        return jnp.stack([self._call(x, inputs, overrides, ("ncon",))["ncon"] > 0 for x in counts])

    def constants(self, inputs: Fields, overrides: Fields, wanted: tuple[str, ...]) -> Fields:
        def refresh(batch: Batch) -> Fields:
            batch.set_const()
            return {name: batch.expand(name) for name in wanted}

        sources = {name: x for name, x in overrides.items() if name != "hfield_data"}
        results = self._call(refresh, inputs, sources, wanted, "constants")
        return {name: results[name] for name in wanted}

    def describe(self) -> dict[str, str]:
        return {"all": "C MuJoCo"}

    def private_fields(self, mj_data: mujoco.MjData) -> Fields:
        state = np.concatenate([np.ravel(getattr(mj_data, name)) for name in INPUTS], dtype=float)
        return {"precise": state.view(np.uint32)}

    def load_state(self, inputs: Fields, mj_data: mujoco.MjData) -> None:
        precise = _unpack(np.asarray(inputs["precise"]).view(float)[None], self.examples(INPUTS))
        for name in INPUTS:
            values = conversion.restore_precision(np.asarray(inputs[name]), precise[name][0])
            setattr(mj_data, name, values)

    def _call(
        self,
        operation: Operation,
        inputs: Fields,
        overrides: Fields,
        wanted: tuple[str, ...],
        use: Use = "simulation",
    ) -> Fields:
        # Each array costs a callback some 10 µs, so the fields cross as one. They cross as
        # integers because the callback's thread does not see a `jax.enable_x64` context.
        real = jnp.result_type(float)
        given = self.examples((*INPUTS, *overrides))
        returned = self.examples(wanted)
        words = sum(np.size(x) for x in returned.values()) * real.itemsize // 4
        fields = tuple(sorted(overrides))

        def on_host(packed: Any, precise: Any) -> tuple[np.ndarray, ...]:
            packed, precise = np.asarray(packed), np.asarray(precise)
            if "hfield_data" not in fields:
                return on_group(packed, precise)
            starts = range(0, len(packed), _TERRAINS_AT_ONCE)
            groups = (slice(start, start + _TERRAINS_AT_ONCE) for start in starts)
            results = [on_group(packed[group], precise[group]) for group in groups]
            return tuple(map(np.concatenate, zip(*results, strict=True)))

        def on_group(packed: np.ndarray, precise: np.ndarray) -> tuple[np.ndarray, ...]:
            rounded, state = packed.view(real), precise.view(float)
            state = conversion.restore_precision(rounded[:, : state.shape[1]], state)
            with self._lock:
                batch = self._batch(len(state), fields, use)
                results = self._simulate(batch, operation, state, _unpack(rounded, given), wanted)
                state = _pack(np, [batch.bind(name) for name in INPUTS], float)
                return _pack(np, results, real).view(np.uint32), state.view(np.uint32)

        def on_batch(values: Fields, precise: jax.Array) -> Fields:
            packed = _pack(jnp, [values[name] for name in given], real).view(jnp.uint32)
            shapes = jax.ShapeDtypeStruct((len(packed), words), jnp.uint32), precise
            packed, precise = jax.pure_callback(on_host, shapes, packed, precise)
            results = _unpack(packed.view(real), returned)
            for name, example in returned.items():
                results[name] = results[name].astype(jax.dtypes.canonicalize_dtype(example.dtype))
            return results | {"precise": precise}

        values = {name: inputs[name] for name in INPUTS} | overrides
        return per_environment(on_batch)(values, inputs["precise"])

    def _simulate(
        self,
        batch: Batch,
        operation: Operation,
        state: np.ndarray,
        given: Fields,
        wanted: tuple[str, ...],
    ) -> list[Any]:
        for name, values in _unpack(state, self.examples(INPUTS)).items():
            batch.bind(name)[...] = values
        for name in given.keys() - INPUTS:
            values = conversion.restore_precision(given[name], self.compiled(name))
            if batch.models is None:
                batch.expand(name)[...] = values
            else:
                for model, row in zip(batch.models, values, strict=True):
                    conversion.model_field(model, name)[...] = row
        batch.warning[...] = 0
        results = operation(batch) or {}
        warned = batch.warning[:, :, 1] > 0
        results["status"] = sum(
            int(flag) * warned[:, list(map(int, kinds))].any(1) for flag, kinds in _FLAGS.items()
        )
        return [results[name] if name in results else batch.bind(name) for name in wanted]

    def _make_batch(self, count: int, overridden: tuple[str, ...], use: Use) -> Batch:
        model = (conversion.without_actuation if use == "unactuated" else copy.copy)(self.mj_model)
        conversion.prepare_for_overrides(model, overridden)
        # Batch's own default counts the cores that this process may not use too.
        batch = Batch(model, count, nthread=min(count, usable_cores()))
        if "hfield_data" in overridden:  # Batch shares assets, unless each simulation has a model.
            batch.set_models([copy.copy(model) for _ in range(count)])
        for name in (*OUTPUTS, "ncon"):
            batch.bind(name)
        return batch


def _position_stage(batch: Batch) -> None:
    batch.forward(stage=_STAGE.mjSTAGE_POS)


def _count_between(between: Between, in_gap: bool, batch: Batch) -> Fields:
    """A batch cannot bind contacts, so this looks at one simulation at a time."""
    model, data, counts = copy.copy(batch.model), mujoco.MjData(batch.model), []
    for sim in range(batch.nsim):
        batch.get_model(sim, model)
        batch.get_data(sim, data)
        mujoco.mj_fwdKinematics(model, data)
        mujoco.mj_collision(model, data)
        is_touching = in_gap | (data.contact.dist < data.contact.includemargin)
        counts.append(np.count_nonzero(is_touching & between.joins(*data.contact.geom.T)))
    return {"ncon": np.array(counts)}


def _pack(xp: Any, arrays: list[Any], dtype: Any) -> Any:
    """Arrays of shape (count, ...) side by side as one of shape (count, total)."""
    rows = [x.reshape(len(x), math.prod(x.shape[1:])) for x in arrays]
    return xp.concatenate(rows, axis=1, dtype=dtype)


def _unpack(packed: Any, examples: Fields) -> Fields:
    """The inverse of `_pack`, given one environment's example of each array."""
    fields, start = {}, 0
    for name, example in examples.items():
        fields[name] = packed[:, start : start + example.size].reshape(len(packed), *example.shape)
        start += example.size
    return fields
