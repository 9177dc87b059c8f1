"""`Physics`: the simulation's state as an immutable pytree."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
from mujoco import mjx

from mjxctrl.errors import UnknownFieldError, UsageError, unknown
from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.fields import GRAVITY, INPUTS, OUTPUTS, Between, Fields
from mjxctrl.physics.model import constants
from mjxctrl.physics.transforms.batching import where_needed
from mjxctrl.physics.views.binding import Binding
from mjxctrl.physics.views.named import Field, Named, Struct
from mjxctrl.timestep import Status


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class Physics:
    """A model and its data. Every method is pure and returns a new `Physics`.

    As in MuJoCo, a write changes nothing else: call `forward` before reading what depends on it.

    Attributes:
      data: An `mjx.Data` with the integration state, poses, body velocities, actuator forces and
        sensors. Its other fields are None.
      status: `Status` flags.
    """

    data: mjx.Data
    status: jax.Array
    _overrides: Fields  # The model fields that this episode has written.
    _private: Fields  # What the backend keeps between calls.
    _backend: Backend = dataclasses.field(metadata={"static": True})
    _memory: dict[str, Any] = dataclasses.field(default_factory=dict)  # By owner, such as a task.

    @classmethod
    def _at_rest(cls, backend: Backend) -> Physics:
        """The compiled model in its reference pose."""
        fields = jax.tree.map(lambda x: jnp.asarray(x.copy()), backend.reference_fields)
        private = jax.tree.map(jnp.asarray, backend.private_fields(mujoco.MjData(backend.mj_model)))
        return cls(backend.to_mjx_data(fields), jnp.int32(0), {}, private, backend)

    @property
    def model(self) -> mjx.Model:
        """This episode's model."""
        return self._backend.to_mjx_model(self._overrides)

    @property
    def named(self) -> Named[Field[Physics]]:
        """`named.model` and `named.data`, whose fields are indexed by element name."""
        return Named(
            Struct(self._model_view, self._backend.model_arrays - {GRAVITY} | {"opt"}),
            Struct(self._data_field, INPUTS + OUTPUTS),
        )

    def bind(self, elements: Any) -> Binding[Physics]:
        """The model and data fields of an element of the task's model, or of a list of them.

        Read `physics.bind(geom).xpos`, and write `physics = physics.bind(geom).set(rgba=red)`.
        """
        return Binding(self._backend.index.select(elements), self, Physics._field)

    def replace(self, **changes: Any) -> Physics:
        return dataclasses.replace(self, **changes)

    def forward(self, *, actuation: bool = True) -> Physics:
        """Recomputes everything from the current state, without advancing time."""
        return self._absorb(self._run(self._backend.forward, actuation))

    def kinematics(self) -> Physics:
        """Recomputes the poses of bodies, joints, geoms and sites: the cheap part of `forward`."""
        return self._absorb(self._run(self._backend.kinematics))

    def set_const(self) -> Physics:
        """Refreshes the model's derived constants after a write, as C's `mj_setConst` does.

        Among them are the inverse weights, which scale the softness of contacts and limits.
        """
        if not (stale := constants.stale(self._backend.mj_model, self._overrides)):
            return self
        return self.replace(_overrides=self._overrides | self._run(self._backend.constants, stale))

    def count_contacts(
        self, at_most: int = 2**30, *, between: tuple[Any, Any] | None = None
    ) -> jax.Array:
        """The contact points at the current `qpos`, with no `forward` first.

        Args:
          at_most: Where to stop counting, which saves time.
          between: Two groups of geoms, as in `touching`.
        """
        groups = None if between is None else Between(*map(self._geom_ids, between))
        return jnp.minimum(self._run(self._backend.count_contacts, at_most, groups), at_most)

    def touching(self, geoms: Any, others: Any = None) -> jax.Array:
        """Whether any of `geoms` touches any of `others`, or by default anything at all.

        Each is a geom, a geom's name or id, or a list of those.
        """
        return self._touching_each([(geoms, others)])[..., 0]

    def _touching_each(self, pairs: Iterable[tuple[Any, Any]], in_gap: bool = False) -> jax.Array:
        """`touching` for each `(geoms, others)`, from one collision pass.

        With `in_gap`, a contact counts too if C lists it but keeps it from the solver.
        """
        groups = tuple(Between(*map(self._geom_ids, pair)) for pair in pairs)
        if not groups:
            return jnp.zeros((*self._batch_shape, 0), bool)
        return self._run(self._backend.touching, groups, in_gap)

    def _geom_ids(self, geoms: Any) -> tuple[int, ...]:
        if geoms is None:
            return tuple(range(self._backend.mj_model.ngeom))
        return self._backend.index.ids("ngeom", geoms)

    def step(self, substeps: int = 1) -> Physics:
        """Advances by `substeps` physics timesteps.

        Poses, velocities and their sensors then describe the new state. Forces, accelerations and
        their sensors describe the last substep.
        """
        if substeps < 1:
            raise UsageError(f"substeps must be 1 or more; got {substeps}.")
        return self._absorb(self._run(self._backend.step, substeps))._flag_divergence()

    def _step_unless(
        self, starting: jax.Array, substeps: int, then_forward: bool = False
    ) -> Physics:
        """`step`, or if an episode is `starting`, the unactuated `forward` that it starts with.

        A backend that does both in one call is compiled once and not twice.
        """
        backend = self._backend
        step = backend.step_then_forward if then_forward else backend.step
        if backend.can_hold:
            return self._absorb(self._run(step, substeps, held=starting))._flag_divergence()
        stepped = self._absorb(self._run(step, substeps))._flag_divergence()
        begin = functools.partial(Physics.forward, actuation=False)
        return where_needed(starting, begin, self, stepped)

    def _flag_divergence(self) -> Physics:
        state = jnp.concatenate([self.data.qpos, self.data.qvel, self.data.qacc], -1)
        return self._flag(Status.DIVERGED, ~(jnp.abs(state) <= mujoco.mjMAXVAL).all(-1))

    def __repr__(self) -> str:
        return (
            f"Physics(backend={self._backend.name!r}, time={self.data.time}, "
            f"qpos={self.data.qpos}, qvel={self.data.qvel}, status={self.status})"
        )

    def _flag(self, flag: Status, where: jax.Array) -> Physics:
        return self.replace(status=self.status | jnp.where(where, jnp.int32(flag), 0))

    def _overriding(self, names: Iterable[str]) -> Physics:
        """The same physics with these model fields in its pytree, ready to be a loop's carry."""
        return self.replace(
            _overrides=self._overrides | {name: self._model_values(name) for name in names}
        )

    @property
    def _batch_shape(self) -> tuple[int, ...]:
        return jnp.shape(self.status)

    def _run(self, operation: Callable[..., Any], *options: Any, **more: Any) -> Any:
        def run(inputs: Fields, overrides: Fields) -> Any:
            return operation(inputs, overrides, *options)

        check_precision(self)
        for _ in self._batch_shape:
            run = jax.vmap(run)
        inputs = {name: getattr(self.data, name) for name in INPUTS}
        return run(inputs | self._private | more, self._overrides)

    def _absorb(self, results: Fields) -> Physics:
        results = dict(results)
        status = self.status | results.pop("status", 0)
        private = {name: results.pop(name, old) for name, old in self._private.items()}
        return self.replace(data=self.data.replace(**results), status=status, _private=private)

    def _field(self, name: str) -> Field[Physics]:
        return (self._model_field if name in self._backend.model_arrays else self._data_field)(name)

    def _model_view(self, name: str) -> Any:
        if name == "opt":
            return Struct(lambda option: self._model_field(f"opt.{option}"), ["gravity"])
        return self._model_field(name)

    def _data_field(self, name: str) -> Field[Physics]:
        if name not in INPUTS + OUTPUTS:
            if hasattr(mujoco.MjData, name):
                raise UnknownFieldError(
                    f"The {self._backend.name} backend does not compute {name}. Add a sensor to "
                    f"the model, or read it from the MjData of `env.to_mujoco(state)`."
                )
            raise UnknownFieldError(str(unknown("data field", name, INPUTS + OUTPUTS)))
        values = jnp.asarray(getattr(self.data, name))
        if name.endswith("mat"):
            values = values.reshape(*values.shape[:-2], 9)
        write = functools.partial(self._write_data, name)
        return Field(name, values, len(self._batch_shape), self._backend.index, write)

    def _write_data(self, name: str, values: jax.Array) -> Physics:
        if name not in INPUTS:
            raise UsageError(
                f"{name} is computed from the state, so a write would be lost. "
                f"Write one of {', '.join(INPUTS)}."
            )
        return self.replace(data=self.data.replace(**{name: values}))

    def _model_values(self, name: str) -> jax.Array:
        if name in self._overrides:
            return jnp.asarray(self._overrides[name])
        values = self._backend.model_constant(name)
        if not self._batch_shape:
            return values
        return jnp.broadcast_to(values, self._batch_shape + values.shape)

    def _model_field(self, name: str) -> Field[Physics]:
        if name not in self._backend.model_arrays:
            raise UnknownFieldError(str(unknown("model field", name, self._backend.model_arrays)))
        write = functools.partial(self._write_model, name)
        index = self._backend.index
        return Field(name, self._model_values(name), len(self._batch_shape), index, write)

    def _write_model(self, name: str, values: jax.Array) -> Physics:
        if name not in self._backend.overridable:
            raise UsageError(
                f"{name} is part of the model's structure and cannot change between episodes. "
                f"Set it in the task's build()."
            )
        written = {name: values} | constants.following(self._backend.mj_model, name, values)
        return self.replace(_overrides=self._overrides | written)


def check_precision(physics: Physics) -> None:
    """NumPy's float64 arrays pass in either mode, since JAX rounds those as it takes them."""
    qpos, now = physics.data.qpos, jnp.result_type(float)
    made = qpos.dtype if isinstance(qpos, jax.Array) else jnp.result_type(qpos)
    if made != now:
        raise UsageError(
            f"This state is in {made}, and JAX now computes in {now}: jax_enable_x64 was switched "
            f"after reset. Switch it first, or reset again."
        )


def stored_physics(physics: Physics) -> dict[str, object]:
    """Its arrays, under the names that checkpoints give them."""
    return {
        "status": physics.status,
        "data": physics.data,
        "model": physics._overrides,
        "memory": physics._memory,
        "float64_state": physics._private.get("precise"),
    }
