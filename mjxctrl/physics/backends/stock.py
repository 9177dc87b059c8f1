"""`tuned=False`: MJX as it comes, the reference and the speed baseline."""

import copy
import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.errors import UsageError
from mjxctrl.physics.backends import mjx_extra_fields
from mjxctrl.physics.backends.base import UnmaskedBackend
from mjxctrl.physics.backends.coverage import check_model
from mjxctrl.physics.backends.known_fields import LACKING
from mjxctrl.physics.fields import INPUTS, OUTPUTS, POSES, Between, Fields, empty_contacts
from mjxctrl.physics.model import conversion
from mjxctrl.physics.transforms.cores import across_cores
from mjxctrl.physics.transforms.meshes import as_constant

Result = TypeVar("Result")

_IGNORED = ("actuator_armature", "actuator_damping", "geom_adhesion", "geom_fluid", "pair_adhesion")
_full_precision = functools.partial(jax.default_matmul_precision, "highest")


class StockBackend(UnmaskedBackend):
    name = "mjx"

    def __init__(
        self, mj_model: mujoco.MjModel, contact_slots: int | None, extra_fields: tuple[str, ...]
    ):
        check_model(mj_model, tuned=False)
        super().__init__(mj_model, contact_slots, extra_fields)
        model = copy.copy(mj_model)
        model.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_ENERGY)  # It only reports.
        try:
            mjx.make_data(mjx.put_model(model, impl="jax"), impl="jax")
        except NotImplementedError as error:
            raise UsageError(
                f'Stock MJX cannot simulate this model: {error} Use tuned=True or backend="mujoco".'
            ) from None

    def refusal_to_write(self, name: str) -> str | None:
        ignores = name in LACKING or name in _IGNORED or name.endswith("poly")
        return 'is a feature that stock MJX lacks. Use backend="mujoco"' if ignores else None

    def _step(self, inputs: Fields, overrides: Fields, substeps: int) -> Fields:
        model, data = self._load(inputs, overrides)
        with _full_precision():
            data = jax.lax.fori_loop(0, substeps, lambda _, data: mjx.step(model, data), data)
            of_forces = self._of_forces(model, data)
            for stage in (mjx.fwd_position, mjx.sensor_pos, mjx.fwd_velocity, mjx.sensor_vel):
                data = stage(model, data)
        of_motion = mjx_extra_fields.of_motion(self.mj_model, data, self.extra_fields)
        return _read(data, INPUTS + OUTPUTS) | of_forces | of_motion

    def forward(self, inputs: Fields, overrides: Fields, actuation: bool) -> Fields:
        model, data = self._load(inputs, overrides)
        if not actuation:
            flags = model.opt.disableflags | mjx.DisableBit.ACTUATION
            model = model.tree_replace({"opt.disableflags": flags})
        with _full_precision():
            data = mjx.forward(model, data)
            of_motion = mjx_extra_fields.of_motion(self.mj_model, data, self.extra_fields)
            return _read(data, OUTPUTS) | self._of_forces(model, data) | of_motion

    def kinematics(self, inputs: Fields, overrides: Fields) -> Fields:
        model, data = self._load(inputs, overrides)
        with _full_precision():
            return _read(mjx.com_pos(model, mjx.kinematics(model, data)), POSES)

    def count_contacts(
        self, inputs: Fields, overrides: Fields, enough: int, between: Between | None
    ) -> jax.Array:
        geoms, is_touching = self._collide(inputs, overrides)
        is_asked = between.joins(*geoms.T) if between else True
        return jnp.sum(is_asked & is_touching, dtype=jnp.int32)

    def touching(
        self, inputs: Fields, overrides: Fields, pairs: tuple[Between, ...], in_gap: bool
    ) -> jax.Array:
        overrides = self._without_gaps(overrides) if in_gap else overrides
        geoms, is_touching = self._collide(inputs, overrides)
        return jnp.stack([jnp.any(x.joins(*geoms.T) & is_touching) for x in pairs])

    def parallel(self, function: Callable[..., Result]) -> Callable[..., Result]:
        return across_cores(function)

    def describe(self) -> dict[str, str]:
        return {"all": "MJX"}

    def _collide(self, inputs: Fields, overrides: Fields) -> tuple[jax.Array, jax.Array]:
        """The two geoms of each possible contact, and whether they touch."""
        model, data = self._load(inputs, overrides)
        with _full_precision():
            contact = mjx.collision(model, mjx.kinematics(model, data))._impl.contact  # noqa: SLF001
        return contact.geom, contact.dist < contact.includemargin

    def _of_forces(self, model: mjx.Model, data: mjx.Data) -> Fields:
        data = mjx.rne_postconstraint(model, data) if "cfrc_ext" in self.extra_fields else data
        fields = mjx_extra_fields.of_forces(data, self.extra_fields)
        if "contact" not in self.extra_fields:
            return fields
        found, forces = data._impl.contact, data._impl.efc_force  # noqa: SLF001
        if not len(found.dist):
            return fields | empty_contacts(self.slots) | {"most_contacts": jnp.int32(0)}
        rows = jnp.pad(forces, (0, 10))[found.efc_address[:, None] + jnp.arange(10)]
        geometry = found.geom, found.dist, found.pos, found.frame, found.friction, found.dim
        listed = mjx_extra_fields.Listed(found.dist < found.includemargin, *geometry, rows)
        return fields | mjx_extra_fields.contact_list(self.mj_model, listed, self.slots)

    def _load(self, inputs: Fields, overrides: Fields) -> tuple[mjx.Model, mjx.Data]:
        """MJX leaves out what was compiled as zero, unless it is told otherwise."""
        switches = {
            f"_impl.{x}_hasfrictionloss": np.ones(len(overrides[f"{x}_frictionloss"]), bool)
            for x in ("dof", "tendon")
            if f"{x}_frictionloss" in overrides
        }
        compiled = self.to_mjx_model({}).tree_replace(switches)
        data = as_constant(lambda: mjx.make_data(compiled, impl="jax"))
        compiled = compiled.replace(
            flg_gravcomp=compiled.flg_gravcomp or "body_gravcomp" in overrides
        )
        return conversion.with_overrides(compiled, overrides), data.replace(**inputs)


def _read(data: mjx.Data, names: tuple[str, ...]) -> Fields:
    return {name: getattr(data, name) for name in names}
