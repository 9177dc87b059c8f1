"""The `warp` backend: MJX's Warp implementation, for heavy scenes on NVIDIA GPUs.

Warp's own `Data` lives for one operation. Nothing of it is carried, so states can be masked,
gathered and stored like any other backend's.
"""

import copy
import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx
from mujoco.mjx import warp as mjx_warp
from mujoco.mjx._src import math

from mjxctrl.errors import UsageError
from mjxctrl.physics.backends import mjx_extra_fields
from mjxctrl.physics.backends.base import UnmaskedBackend
from mjxctrl.physics.fields import FORCES, GRAVITY, INPUTS, OUTPUTS, POSES, Between, Fields
from mjxctrl.physics.transforms.batching import per_environment
from mjxctrl.timestep import Status

_FEWEST_SLOTS = 48
_SCENERY = frozenset({"geom_pos", "geom_quat", "body_pos", "body_quat"})
_SENSOR_TYPE_MASKS = ("sensor_plain_types", "sensor_maybe_plain_types", "sensor_delayed_types")

Result = TypeVar("Result")


class WarpBackend(UnmaskedBackend):
    name = "warp"
    is_differentiable = False

    def __init__(
        self, mj_model: mujoco.MjModel, contact_slots: int | None, extra_fields: tuple[str, ...]
    ):
        if not mjx_warp.WARP_INSTALLED:
            raise UsageError("The warp backend needs Warp: pip install 'mjxctrl[warp]'.")
        mjx_warp.warp.config.log_level = mjx_warp.warp.LOG_WARNING  # It would greet on stdout.
        super().__init__(mj_model, contact_slots, extra_fields)
        # Pairs that only pass the broad phase take up slots too.
        self._slots = contact_slots or max(_FEWEST_SLOTS, 2 * mj_model.ngeom)
        self._source = copy.copy(mj_model)
        self._source.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_ENERGY)  # It only reports.
        try:
            model = mjx.put_model(self._source, impl="warp")
        except NotImplementedError as error:
            raise UsageError(
                f'Warp cannot simulate this model: {error} Use backend="mujoco".'
            ) from None
        # These pass 32 bits with a subtree sensor. JAX refuses such a Python int but lets NumPy's
        # by, and Warp reads them whole while it is traced.
        masks = {f"_impl.{x}": np.int64(getattr(model._impl, x)) for x in _SENSOR_TYPE_MASKS}
        options = {"warn_overflow": 0} | (
            {"run_rne_postconstraint": True} if "cfrc_ext" in extra_fields else {}
        )
        self._model = model.tree_replace({f"opt._impl.{x}": y for x, y in options.items()} | masks)

    @functools.cached_property
    def slots(self) -> int:
        return self._slots

    def _step(self, inputs: Fields, overrides: Fields, substeps: int) -> Fields:
        m = self.mj_model
        is_force = np.repeat(m.sensor_needstage == int(mujoco.mjtStage.mjSTAGE_ACC), m.sensor_dim)

        def step(model: mjx.Model, data: mjx.Data) -> Fields:
            last = jax.lax.fori_loop(0, substeps, lambda _, data: mjx.step(model, data), data)
            # MJX offers Warp's position and velocity stages only as part of a whole `forward`.
            now = mjx.forward(model.tree_replace({"opt.iterations": 0}), last)
            sensordata = jnp.where(is_force, last.sensordata, now.sensordata)
            fields = _read(now, OUTPUTS) | _read(last, INPUTS + FORCES) | {"sensordata": sensordata}
            return self._with_extra(fields, now, last)

        return self._call(step, inputs, overrides)

    def forward(self, inputs: Fields, overrides: Fields, actuation: bool) -> Fields:
        def forward(model: mjx.Model, data: mjx.Data) -> Fields:
            flags = model.opt.disableflags | (0 if actuation else mjx.DisableBit.ACTUATION)
            model = model.tree_replace({"opt.disableflags": flags})
            data = mjx.forward(model, data)
            return self._with_extra(_read(data, OUTPUTS), data, data)

        return self._call(forward, inputs, overrides)

    def kinematics(self, inputs: Fields, overrides: Fields) -> Fields:
        def locate(model: mjx.Model, data: mjx.Data) -> Fields:
            return _read(mjx.com_pos(model, mjx.kinematics(model, data)), POSES)

        return self._call(locate, inputs, overrides)

    def count_contacts(
        self, inputs: Fields, overrides: Fields, enough: int, between: Between | None
    ) -> jax.Array:
        def count(model: mjx.Model, data: mjx.Data) -> jax.Array:
            geoms, is_touching = _collide(model, data, in_gap=False)
            is_asked = between.joins(*geoms.T) if between else True
            return jnp.sum(is_touching & is_asked, dtype=jnp.int32)

        return self._call(count, inputs, overrides)

    def touching(
        self, inputs: Fields, overrides: Fields, pairs: tuple[Between, ...], in_gap: bool
    ) -> jax.Array:
        def ask(model: mjx.Model, data: mjx.Data) -> jax.Array:
            geoms, is_touching = _collide(model, data, in_gap)
            return jnp.stack([jnp.any(x.joins(*geoms.T) & is_touching) for x in pairs])

        return self._call(ask, inputs, overrides)

    def describe(self) -> dict[str, str]:
        return {"all": f"MuJoCo Warp, with {self._slots} contact slots an environment"}

    def _with_extra(self, fields: Fields, now: mjx.Data, last: mjx.Data) -> Fields:
        fields = fields | mjx_extra_fields.of_motion(self.mj_model, now, self.extra_fields)
        fields |= mjx_extra_fields.of_forces(last, self.extra_fields)
        if "contact" not in self.extra_fields:
            return fields
        found, names = last._impl, ("geom", "dist", "pos", "frame", "friction", "dim")
        address = found.contact__efc_address
        address = jnp.pad(address, ((0, 0), (0, 10 - address.shape[1])), constant_values=-1)
        rows = jnp.where(address >= 0, found.efc__force[address], 0)
        geometry = (getattr(found, f"contact__{name}") for name in names)
        listed = mjx_extra_fields.Listed._make([_are_own(last, in_gap=True), *geometry, rows])
        contacts = mjx_extra_fields.contact_list(self.mj_model, listed, self.slots)
        return fields | contacts | {"status": fields["status"] | contacts["status"]}

    def _call(
        self, operation: Callable[[mjx.Model, mjx.Data], Result], inputs: Fields, overrides: Fields
    ) -> Result:
        if jnp.result_type(float) != jnp.float32:
            raise UsageError('Warp computes in float32. Turn x64 off, or use backend="mjx".')

        def run(data: mjx.Data, inputs: Fields, overrides: Fields) -> Result:
            model, data = self._overridden(overrides), data.replace(**inputs)
            if _SCENERY & overrides.keys():
                data = _place_geoms(model, data)
            return operation(model, data)

        def on_batch(inputs: Fields, overrides: Fields) -> Result:
            blank = self._blank_data(len(inputs["time"]))
            return jax.vmap(functools.partial(run, blank), axis_name="world")(inputs, overrides)

        return per_environment(on_batch)(inputs, overrides)

    def _blank_data(self, count: int) -> mjx.Data:
        m = self._source
        rows = 4 * self._slots + 2 * (m.nv + m.ntendon) + 6 * m.neq
        with jax.ensure_compile_time_eval():
            return mjx.make_data(m, impl="warp", naconmax=count * self._slots, njmax=rows)

    def _overridden(self, overrides: Fields) -> mjx.Model:
        model = self._model
        for name, values in overrides.items():
            is_batched = mjx_warp.types._BATCH_DIM["Model"].get(name)
            if is_batched is False:
                raise UsageError(
                    f"Warp has one {name} for all environments, but this task writes it. "
                    f'Use backend="mjx".'
                )
            if is_batched:  # Warp has no use for the others, such as the colours of sites.
                path = name if name in vars(model) else f"_impl.{name}"
                shape = functools.reduce(getattr, path.split("."), model).shape
                model = model.tree_replace({path: values.reshape(shape)})
        if GRAVITY in overrides:
            model = model.tree_replace({GRAVITY: overrides[GRAVITY]})
        if "geom_size" in overrides:  # Bounding spheres follow it, but bounding boxes do not.
            tests = mjx_warp.mjwp_types.BroadphaseFilter
            spheres = int(tests.PLANE | tests.SPHERE)
            model = model.tree_replace({"opt._impl.broadphase_filter": spheres})
        return model


def _collide(model: mjx.Model, data: mjx.Data, in_gap: bool) -> tuple[jax.Array, jax.Array]:
    """The two geoms in each of all environments' slots, and whether they touch in this one."""
    data = mjx.forward(model.tree_replace({"opt.iterations": 0}), data)
    return data._impl.contact__geom, _are_own(data, in_gap)


def _are_own(data: mjx.Data, in_gap: bool) -> jax.Array:
    found = data._impl
    is_own = found.contact__worldid == jax.lax.axis_index("world")
    is_filled = jnp.arange(len(is_own)) < found.nacon
    if in_gap:  # The others are there for a distance sensor.
        counts = found.contact__type & int(mjx_warp.mjwp_types.ContactType.CONSTRAINT) != 0
    else:
        counts = found.contact__dist < found.contact__includemargin
    return is_own & is_filled & counts


def _place_geoms(model: mjx.Model, data: mjx.Data) -> mjx.Data:
    """Warp itself leaves the geoms that are welded to the world where they were compiled."""
    bodies = mjx.kinematics(model, data)
    xpos, xquat = bodies.xpos[model.geom_bodyid], bodies.xquat[model.geom_bodyid]
    return data.tree_replace(
        {
            "geom_xpos": xpos + jax.vmap(math.rotate)(model.geom_pos, xquat),
            "_impl.geom_xquat": jax.vmap(math.quat_mul)(xquat, model.geom_quat),
        }
    )


def _read(data: mjx.Data, names: tuple[str, ...]) -> Fields:
    kinds = mjx_warp.mjwp_types.OverflowType
    no_room = kinds.ALL & ~(kinds.ITERATIONS | kinds.LS_ITERATIONS | kinds.BADQACC)
    flags = {Status.CONTACT_OVERFLOW: no_room, Status.DIVERGED: kinds.BADQACC}
    status = sum(
        jnp.where(data._impl.overflow & int(bits), jnp.int32(flag), 0)
        for flag, bits in flags.items()
    )
    return {name: getattr(data, name) for name in names} | {"status": jnp.asarray(status)}
