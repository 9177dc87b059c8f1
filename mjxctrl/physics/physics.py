"""`Physics`: the simulation's state as an immutable pytree."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TypeVar, cast

import chex
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike
from mujoco import mjx

from mjxctrl.errors import UnknownFieldError, UsageError, unknown
from mjxctrl.mjcf.elements import Element
from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.contacts import Contacts, net_force
from mjxctrl.physics.fields import EXTRA, GRAVITY, INPUTS, OUTPUTS, Array, Between, Fields
from mjxctrl.physics.model import constants, jacobians, placement
from mjxctrl.physics.model.index import Elements
from mjxctrl.physics.views.binding import Binding
from mjxctrl.physics.views.named import Field, Named, Struct
from mjxctrl.timestep import Status

Memory = dict[str, dict[str, chex.ArrayTree]]
"""What an episode remembers: by its owner, such as a task, and then by name."""

Result = TypeVar("Result")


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
    _extra: Fields  # The fields that the task has asked for.
    _most_contacts: jax.Array  # At once, so far in this episode, if they need slots.
    _backend: Backend = dataclasses.field(metadata={"static": True})
    _memory: Memory = dataclasses.field(default_factory=dict)

    @property
    def model(self) -> mjx.Model:
        """This episode's model."""
        return self._backend.to_mjx_model(self._overrides)

    @property
    def mj_model(self) -> mujoco.MjModel:
        """The model as it was compiled, for its structure and its names. It is read-only."""
        return self._backend.read_only_model

    @property
    def named(self) -> Named[Field[Physics]]:
        """`named.model` and `named.data`, whose fields are indexed by element name."""
        return Named(
            Struct(self._model_view, self._backend.model_arrays - {GRAVITY} | {"opt"}),
            Struct(self._data_field, (*INPUTS, *OUTPUTS, *self._extra.keys() & set(EXTRA))),
        )

    def bind(self, elements: Element | Sequence[Element]) -> Binding[Physics]:
        """The model and data fields of an element of the task's model, or of a list of them.

        Read `physics.bind(geom).xpos`, and write `physics = physics.bind(geom).set(rgba=red)`.
        """
        return Binding(self._backend.index.select(elements), self, Physics._field)

    def ids(self, kind: str, elements: Elements | None = None) -> tuple[int, ...]:
        """The ids of elements of a kind, such as "geom", "joint" or "site"; by default of all.

        `elements` is an element, its name or its id, or a list of those.
        """
        return self._backend.index.ids(kind, elements)

    def flag(self, flag: Status, where: ArrayLike = True) -> Physics:
        """Raises this flag in `status`, if `where` holds."""
        return self.replace(status=self.status | jnp.where(where, jnp.int32(flag), 0))

    def replace(self, **changes: object) -> Physics:
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]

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
        self,
        at_most: int = 2**30,
        *,
        between: tuple[Elements | None, Elements | None] | None = None,
    ) -> jax.Array:
        """The contact points at the current `qpos`, with no `forward` first.

        Args:
          at_most: Where to stop counting, which saves time.
          between: Two groups of geoms, as in `touching`.
        """
        groups = None if between is None else self._between(*between)
        return jnp.minimum(self._run(self._backend.count_contacts, at_most, groups), at_most)

    def touching(self, geoms: Elements | None, others: Elements | None = None) -> jax.Array:
        """Whether any of `geoms` touches any of `others`, or by default anything at all.

        Each is a geom, a geom's name or id, or a list of those.
        """
        return self.touching_each([(geoms, others)])[..., 0]

    def touching_each(
        self, pairs: Iterable[tuple[Elements | None, Elements | None]], *, in_gap: bool = False
    ) -> jax.Array:
        """`touching` for each `(geoms, others)`, from one collision pass.

        With `in_gap`, a contact counts too if C lists it but keeps it from the solver.
        """
        groups = tuple(self._between(*pair) for pair in pairs)
        if not groups:
            return jnp.zeros((*self._batch_shape, 0), bool)
        return jnp.asarray(self._run(self._backend.touching, groups, in_gap))

    @property
    def contacts(self) -> Contacts:
        """Those of the last substep, with their forces. The task's `extra_fields` has "contact"."""
        self._check_asked("contact")
        return Contacts(*(jnp.asarray(self._extra[f"contact_{x}"]) for x in Contacts._fields))

    def contact_force(
        self, these: Elements | None, others: Elements | None = None, *, kind: str = "geom"
    ) -> jax.Array:
        """The force on `these` from `others`, or from anything, in world axes: a sum of `contacts`.

        Each is an element of this `kind`, "geom" or "body", its name or id, or a list of those.
        """
        model = self._backend.mj_model
        owners = {"geom": np.arange(model.ngeom), "body": model.geom_bodyid}
        if kind not in owners:
            raise unknown("kind of element", kind, owners)
        on, by = (np.isin(owners[kind], self.ids(kind, x)) for x in (these, others))
        return net_force(self.contacts, on, by)

    def jacobian(self, kind: str, element: Element | str | int) -> tuple[jax.Array, jax.Array]:
        """The linear and the angular Jacobian, (3, nv) each, of a "body", a "geom" or a "site"."""
        data, model = self.data, self._backend.mj_model
        frames = {
            "body": (np.arange(model.nbody), data.xpos),
            "geom": (model.geom_bodyid, data.geom_xpos),
            "site": (model.site_bodyid, data.site_xpos),
        }
        if kind not in frames:
            raise unknown("kind of element", kind, frames)
        (bodies, points), (i,) = frames[kind], self.ids(kind, [element])
        return jacobians.at_point(model, data, bodies[i], points[..., i, :])

    def step(self, substeps: int = 1) -> Physics:
        """Advances by `substeps` physics timesteps.

        Poses, velocities and their sensors then describe the new state. Forces, accelerations and
        their sensors describe the last substep.
        """
        if substeps < 1:
            raise UsageError(f"substeps must be 1 or more; got {substeps}.")
        return flag_divergence(self._absorb(self._run(self._backend.step, substeps)))

    def __repr__(self) -> str:
        return (
            f"Physics(backend={self._backend.name!r}, time={self.data.time}, "
            f"qpos={self.data.qpos}, qvel={self.data.qvel}, status={self.status})"
        )

    def _between(self, these: Elements | None, those: Elements | None) -> Between:
        return Between(self.ids("geom", these), self.ids("geom", those))

    @property
    def _batch_shape(self) -> tuple[int, ...]:
        return jnp.shape(self.status)

    def _run(self, operation: Callable[..., Result], *options: object) -> Result:
        def run(inputs: Fields, overrides: Fields) -> Result:
            return operation(inputs, overrides, *options)

        check_precision(self)
        for _ in self._batch_shape:
            run = jax.vmap(run)
        return run(*self._backend.differentiable(inputs_of(self), self._overrides))

    def _absorb(self, results: Mapping[str, Array]) -> Physics:
        results = dict(results)
        most = jnp.maximum(self._most_contacts, results.pop("most_contacts", 0))
        status = self.status | results.pop("status", 0)
        private, extra = (
            {name: results.pop(name, old) for name, old in x.items()}
            for x in (self._private, self._extra)
        )
        data = self.data.replace(**results)
        return self.replace(
            data=data, status=status, _private=private, _extra=extra, _most_contacts=most
        )

    def _check_asked(self, name: str) -> None:
        if name not in self._backend.extra_fields:
            asked = (*self._backend.extra_fields, name)
            raise UnknownFieldError(
                f"{name} is computed only if the task asks for it. Give the task's class the "
                f"attribute extra_fields = {asked}."
            )

    def _field(self, name: str) -> Field[Physics]:
        return (self._model_field if name in self._backend.model_arrays else self._data_field)(name)

    def _model_view(self, name: str) -> Field[Physics]:
        if name == "opt":
            options = Struct(lambda option: self._model_field(f"opt.{option}"), ["gravity"])
            return cast("Field[Physics]", options)
        return self._model_field(name)

    def _data_field(self, name: str) -> Field[Physics]:
        if name in EXTRA:
            self._check_asked(name)
            if name == "contact":
                raise UnknownFieldError("The contacts have no names. Read physics.contacts.")
        elif name not in INPUTS + OUTPUTS:
            if hasattr(mujoco.MjData, name):
                raise UnknownFieldError(
                    f"The {self._backend.name} backend does not compute {name}. Add a sensor to "
                    f"the model, or read it from the MjData of `env.to_mujoco(state)`."
                )
            raise UnknownFieldError(str(unknown("data field", name, INPUTS + OUTPUTS)))
        values = jnp.asarray(self._extra[name] if name in EXTRA else getattr(self.data, name))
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
        return edited(self, written)


# What the rest of the package may do with a Physics, beyond what users may.


def at_rest(backend: Backend, written: Mapping[str, Array] = MappingProxyType({})) -> Physics:
    """The compiled model in its reference pose, but for these data fields."""
    fields = jax.tree.map(lambda x: jnp.asarray(x.copy()), backend.reference_fields)
    own = jax.tree.map(jnp.asarray, backend.own_fields(mujoco.MjData(backend.mj_model)))
    extra, zero = jax.tree.map(jnp.asarray, backend.blank_extra_fields), jnp.int32(0)
    return Physics(backend.to_mjx_data(fields), zero, {}, own, extra, zero, backend)._absorb(
        written
    )


def edited(physics: Physics, written: Fields) -> Physics:
    """With these model fields. A mocap body or a free one moves to where it has been put anew."""
    data, model = physics.data, physics._backend.mj_model
    for name, values in written.items():
        check_writable(physics._backend, name)
        if name in ("body_pos", "body_quat"):
            data = placement.follow(model, data, name, physics._model_values(name), values)
    return physics.replace(data=data, _overrides=physics._overrides | written)


def check_writable(backend: Backend, name: str) -> None:
    if refusal := backend.refusal_to_write(name):
        raise UsageError(f"{name} {refusal}.")


def most_contacts(physics: Physics) -> jax.Array:
    """The most at once in this episode, on a backend that counts them."""
    return physics._most_contacts


def backend_of(physics: Physics) -> Backend:
    return physics._backend


def with_backend(physics: Physics, backend: Backend) -> Physics:
    """For one that is equal to its own."""
    return physics.replace(_backend=backend)


def on_backend(physics: Physics, backend: Backend) -> Physics:
    """For the same model on a backend that has no fields of its own, as all but C's."""
    return physics.replace(_backend=backend, _private={})


def inputs_of(physics: Physics) -> Fields:
    """What the backend's operations take: the integration state, and its own fields."""
    return {name: getattr(physics.data, name) for name in INPUTS} | physics._private


def overrides_of(physics: Physics) -> Fields:
    """The model fields that the episode has written."""
    return physics._overrides


def with_overrides(physics: Physics, overrides: Fields) -> Physics:
    return physics.replace(_overrides=overrides)


def carrying(physics: Physics, names: Iterable[str]) -> Physics:
    """The same physics with these model fields in its pytree, ready to be a loop's carry."""
    return with_overrides(
        physics, physics._overrides | {x: physics._model_values(x) for x in names}
    )


def model_field(physics: Physics, name: str) -> Field[Physics]:
    """As `named.model` gives it, for a name that may be "opt.gravity"."""
    return physics._model_field(name)


def memory_of(physics: Physics) -> Memory:
    return physics._memory


def with_memory(physics: Physics, memory: Memory) -> Physics:
    return physics.replace(_memory=memory)


def with_history_of(other: Physics, physics: Physics) -> Physics:
    """With what the `other` remembers, and the extra fields of its last step."""
    return physics.replace(_memory=other._memory, _extra=other._extra)


def masked_step(physics: Physics, mask: jax.Array, substeps: int, then_forward: bool) -> Physics:
    """See `Backend.step`. For one environment."""
    results = physics._run(physics._backend.step, substeps, mask, then_forward)
    return flag_divergence(physics._absorb(results))


def flag_divergence(physics: Physics) -> Physics:
    state = jnp.concatenate([physics.data.qpos, physics.data.qvel, physics.data.qacc], -1)
    return physics.flag(Status.DIVERGED, ~(jnp.abs(state) <= mujoco.mjMAXVAL).all(-1))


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
        "extra": physics._extra,
        "most_contacts": physics._most_contacts,
        "float64_state": physics._private.get("precise"),
    }
