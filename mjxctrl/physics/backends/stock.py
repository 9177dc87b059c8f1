"""`tuned=False`: MJX as it comes, the reference and the speed baseline."""

import copy
import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import mujoco
from mujoco import mjx

from mjxctrl.errors import UsageError
from mjxctrl.physics.backends.base import UnmaskedBackend
from mjxctrl.physics.backends.coverage import check_model
from mjxctrl.physics.fields import INPUTS, OUTPUTS, POSES, Between, Fields
from mjxctrl.physics.transforms.cores import across_cores
from mjxctrl.physics.transforms.meshes import as_constant

Result = TypeVar("Result")

_full_precision = functools.partial(jax.default_matmul_precision, "highest")


class StockBackend(UnmaskedBackend):
    name = "mjx"

    def __init__(self, mj_model: mujoco.MjModel):
        check_model(mj_model, tuned=False)
        super().__init__(mj_model)
        model = copy.copy(mj_model)
        model.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_ENERGY)  # It only reports.
        try:
            mjx.make_data(mjx.put_model(model, impl="jax"), impl="jax")
        except NotImplementedError as error:
            raise UsageError(
                f'Stock MJX cannot simulate this model: {error} Use tuned=True or backend="mujoco".'
            ) from None

    def _step(self, inputs: Fields, overrides: Fields, substeps: int) -> Fields:
        model, data = self._load(inputs, overrides)
        with _full_precision():
            data = jax.lax.fori_loop(0, substeps, lambda _, data: mjx.step(model, data), data)
            for stage in (mjx.fwd_position, mjx.sensor_pos, mjx.fwd_velocity, mjx.sensor_vel):
                data = stage(model, data)
        return _read(data, INPUTS + OUTPUTS)

    def forward(self, inputs: Fields, overrides: Fields, actuation: bool) -> Fields:
        model, data = self._load(inputs, overrides)
        if not actuation:
            flags = model.opt.disableflags | mjx.DisableBit.ACTUATION
            model = model.tree_replace({"opt.disableflags": flags})
        with _full_precision():
            return _read(mjx.forward(model, data), OUTPUTS)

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

    def _load(self, inputs: Fields, overrides: Fields) -> tuple[mjx.Model, mjx.Data]:
        data = as_constant(lambda: mjx.make_data(self.to_mjx_model({}), impl="jax"))
        return self.to_mjx_model(overrides), data.replace(**inputs)


def _read(data: mjx.Data, names: tuple[str, ...]) -> Fields:
    return {name: getattr(data, name) for name in names}
