"""What every engine offers, and the compiled model that it runs."""

import abc
import copy
import functools
import hashlib
import math
from collections.abc import Callable, Collection
from typing import ClassVar, TypeVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike
from mujoco import mjx
from mujoco.batch import MODEL_FIELDS

from mjxctrl.physics.fields import (
    GRAVITY,
    INPUTS,
    OUTPUTS,
    Array,
    Between,
    Fields,
    HostFields,
    empty_contacts,
)
from mjxctrl.physics.model import constants, conversion
from mjxctrl.physics.model.index import Index
from mjxctrl.physics.model.pairs import default_slots
from mjxctrl.physics.model.read_only import read_only
from mjxctrl.physics.transforms.derivatives import refused
from mjxctrl.physics.transforms.meshes import as_constant
from mjxctrl.physics.transforms.subsets import Parallelism, where_needed

Result = TypeVar("Result")


class Backend(abc.ABC):
    """An engine for one compiled model.

    Each operation is pure, and is for one environment. It takes the integration state (with the
    backend's own fields) and the episode's model fields, and returns the fields it computed,
    with `status` if it has flags to raise, and `most_contacts` if it has slots that may overflow.

    A backend is the static part of a `Physics` pytree. Two that would behave alike are equal, so
    states pass between two loads of a task.

    Attributes:
      spec: Gives what the model was compiled from. Whoever compiled it sets this.
    """

    name: ClassVar[str]
    parallelism: ClassVar[Parallelism] = Parallelism.LANES
    is_differentiable: ClassVar[bool] = True

    def __init__(
        self, mj_model: mujoco.MjModel, contact_slots: int | None, extra_fields: tuple[str, ...]
    ):
        self.mj_model, self.extra_fields, self._contact_slots = (
            mj_model,
            extra_fields,
            contact_slots,
        )
        self.spec: Callable[[], mujoco.MjSpec] | None = None
        self.index = Index(mj_model)
        serialised = np.zeros(mujoco.mj_sizeModel(mj_model), np.uint8)
        mujoco.mj_saveModel(mj_model, None, serialised)
        self.digest = hashlib.sha256(serialised.data).hexdigest()
        self._identity = (type(self), contact_slots, extra_fields, self.digest)
        self._mjx_models: dict[np.dtype, mjx.Model] = {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Backend) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __deepcopy__(self, memo: object) -> "Backend":
        return self

    def __reduce__(self) -> tuple[type, tuple[object, ...], dict[str, object]]:
        """A spec cannot be pickled, so what has been compiled from it goes in its place."""
        from_spec = {"_with_full_inertia": vars(self).get("_with_full_inertia")}
        return type(self), (self.mj_model, self._contact_slots, self.extra_fields), from_spec

    @abc.abstractmethod
    def step(
        self,
        inputs: Fields,
        overrides: Fields,
        substeps: int,
        mask: ArrayLike | None = None,
        then_forward: bool = False,
    ) -> Fields:
        """`substeps` timesteps, and `then_forward` a whole `forward`.

        Where the `mask` is false, it gives just an unactuated `forward`.
        """

    @abc.abstractmethod
    def forward(self, inputs: Fields, overrides: Fields, actuation: bool) -> Fields: ...

    @abc.abstractmethod
    def kinematics(self, inputs: Fields, overrides: Fields) -> Fields: ...

    @abc.abstractmethod
    def count_contacts(
        self, inputs: Fields, overrides: Fields, enough: int, between: Between | None
    ) -> Array:
        """May stop counting at `enough`."""

    def touching(
        self, inputs: Fields, overrides: Fields, pairs: tuple[Between, ...], in_gap: bool
    ) -> Array:
        """Whether each pair of groups has a contact that acts; if `in_gap`, any that C lists."""
        overrides = self._without_gaps(overrides) if in_gap else overrides
        return jnp.stack([self.count_contacts(inputs, overrides, 1, x) > 0 for x in pairs])

    def _without_gaps(self, overrides: Fields) -> Fields:
        """An episode's model fields, with margins as wide as the margins and gaps were together."""

        def field(name: str) -> Array:
            return overrides[name] if name in overrides else self.model_constant(name)

        kinds = ("geom", "pair") if self.mj_model.npair else ("geom",)
        return overrides | {f"{x}_margin": field(f"{x}_margin") + field(f"{x}_gap") for x in kinds}

    def differentiable(self, inputs: Fields, overrides: Fields) -> tuple[Fields, Fields]:
        """The same fields. To differentiate by one that has no derivative raises an error."""
        if not self.is_differentiable:
            use = 'Use backend="mjx" or backend="kernel"'
            return refused(
                (inputs, overrides), f"The {self.name} backend has no derivatives. {use}."
            )
        terrain = {name: x for name, x in overrides.items() if name == "hfield_data"}
        message = "No backend has a derivative by hfield_data. Put it under jax.lax.stop_gradient."
        return inputs, overrides | refused(terrain, message) if terrain else overrides

    def parallel(self, function: Callable[..., Result]) -> Callable[..., Result]:
        """A function of one environment, with its batches shared among the cores if need be."""
        return function

    @abc.abstractmethod
    def describe(self) -> dict[str, str]:
        """What computes each stage of the pipeline."""

    def constants(self, inputs: Fields, overrides: Fields, wanted: tuple[str, ...]) -> Fields:
        """These of the model's derived constants."""
        with jax.default_matmul_precision("highest"):
            rotors = overrides.get("actuator_armature", self.mj_model.actuator_armature)
            return constants.compute(self.mj_model, self.to_mjx_model(overrides), rotors, wanted)

    @functools.cached_property
    def read_only_model(self) -> mujoco.MjModel:
        return read_only(self.mj_model)

    @functools.cached_property
    def slots(self) -> int:
        """How many contacts there is room for."""
        return self._contact_slots or default_slots(self.mj_model)

    def advice_on_overflow(self, most_contacts: int) -> str:
        """With a quarter to spare, since the motion differs once no contact is dropped."""
        enough = math.ceil(1.25 * max(most_contacts, self.slots + 1))
        found = (
            f"{most_contacts} contacts at once" if most_contacts > self.slots else "more contacts"
        )
        return f"There were {found}, and {self.slots} slots. Use contact_slots={enough}."

    def refusal_to_write(self, name: str) -> str | None:
        """Why a write to this one of the `overridable` fields would have no effect, if so."""
        if name.endswith(("_delay", "_springyield")) and not self.compiled(name).any():
            return "is 0 in the model, which compiles the feature out. Set it in the task's build()"
        return None

    def model_for(self, overridden: Collection[str]) -> mujoco.MjModel:
        """A copy of the model, in which C MuJoCo heeds a change to these fields."""
        is_coupled = conversion.would_couple_dofs(self.mj_model, overridden)
        model = copy.copy((is_coupled and self._with_full_inertia) or self.mj_model)
        conversion.forget_shortcuts(model, overridden)
        return model

    @functools.cached_property
    def _with_full_inertia(self) -> mujoco.MjModel | None:
        if self.spec is None:
            return None
        model = conversion.with_full_inertia(self.spec())
        for name in ("body_invweight0", "dof_invweight0"):  # C defines these otherwise if simple.
            getattr(model, name)[...] = self.compiled(name)
        return model

    def own_fields(self, mj_data: mujoco.MjData) -> Fields:
        """What this backend keeps beside the fields of `mj_data`."""
        return {}

    def load_state(self, inputs: Fields, mj_data: mujoco.MjData) -> None:
        """Writes one environment's integration state into `mj_data`."""
        for name in INPUTS:
            setattr(mj_data, name, np.asarray(inputs[name]))

    @functools.cached_property
    def model_arrays(self) -> frozenset[str]:
        """The names of the model's array fields."""
        return conversion.array_fields(self.mj_model) | {GRAVITY}

    @functools.cached_property
    def overridable(self) -> frozenset[str]:
        """The model fields that an episode may write: real numbers, and of assets only terrain."""
        per_simulation = self.model_arrays & (MODEL_FIELDS | {"hfield_data"})
        return frozenset(x for x in per_simulation if self.compiled(x).dtype.kind == "f")

    def compiled(self, name: str) -> np.ndarray:
        return conversion.model_field(self.mj_model, name)

    def model_constant(self, name: str) -> jax.Array:
        values = self.compiled(name)
        return jnp.asarray(values, float if values.dtype.kind == "f" else None)

    @functools.cached_property
    def reference_fields(self) -> HostFields:
        """Every carried field, for the model at rest in its reference pose."""
        model = conversion.without_actuation(self.mj_model)
        data = mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        return conversion.read_fields(data, INPUTS + OUTPUTS)

    @functools.cached_property
    def blank_extra_fields(self) -> HostFields:
        """The arrays that `extra_fields` stands for."""
        nbody, nv = self.mj_model.nbody, self.mj_model.nv
        shapes = {"cinert": (nbody, 10), "cfrc_ext": (nbody, 6), "substep_xpos": (nbody, 3)}
        shapes_by_dof = {"M": (nv, nv), "qfrc_bias": (nv,), "qfrc_constraint": (nv,)}
        blank = {
            x: np.zeros(y) for x, y in (shapes | shapes_by_dof).items() if x in self.extra_fields
        }
        return blank | (empty_contacts(self.slots) if "contact" in self.extra_fields else {})

    def examples(self, names: tuple[str, ...]) -> HostFields:
        """Arrays like these data or model fields."""
        counts = dict.fromkeys(("status", "ncon", "most_contacts"), np.zeros((), np.int32))
        examples = self.reference_fields | self.blank_extra_fields | counts
        return {x: examples[x] if x in examples else self.compiled(x) for x in names}

    def to_mjx_data(self, fields: Fields) -> mjx.Data:
        return conversion.sparse_mjx_data(fields)

    def to_mjx_model(self, overrides: Fields) -> mjx.Model:
        precision = jnp.result_type(float)
        if precision not in self._mjx_models:
            self._mjx_models[precision] = as_constant(lambda: conversion.mjx_model(self.mj_model))
        return conversion.with_overrides(self._mjx_models[precision], overrides)


class UnmaskedBackend(Backend):
    """An engine whose own step takes no mask, so that `forward` is a second call."""

    @abc.abstractmethod
    def _step(self, inputs: Fields, overrides: Fields, substeps: int) -> Fields: ...

    def step(
        self,
        inputs: Fields,
        overrides: Fields,
        substeps: int,
        mask: ArrayLike | None = None,
        then_forward: bool = False,
    ) -> Fields:
        def forward(fields: Fields, overrides: Fields, actuation: bool) -> Fields:
            state = {name: fields[name] for name in inputs}
            fresh = self.forward(state, overrides, actuation)
            status = fresh.get("status", 0) | fields.get("status", jnp.int32(0))
            return state | fresh | {"status": status}

        stepped = {"status": jnp.int32(0)} | self._step(inputs, overrides, substeps)
        stepped = forward(stepped, overrides, True) if then_forward else stepped
        if mask is None:
            return stepped
        is_out = jnp.logical_not(mask)
        return where_needed(is_out, lambda x: forward(*x, False), (inputs, overrides), stepped)
