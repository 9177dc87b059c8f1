"""The `mjx` backend: MJX's pipeline, with its slow and its missing stages replaced."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.errors import UsageError
from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.backends.coverage import check_model, warn_of_single_contacts
from mjxctrl.physics.batching import TILE, in_lanes
from mjxctrl.physics.fields import FORCES, INPUTS, OUTPUTS, POSES, Fields
from mjxctrl.physics.stages import dynamics, forces, integrators, noslip, sensors, solver
from mjxctrl.physics.stages.collision.detection import Detector
from mjxctrl.physics.stages.constraints import general, limits
from mjxctrl.physics.stages.constraints.contacts import ContactRows
from mjxctrl.physics.stages.kinematics import kinematics
from mjxctrl.physics.stages.lanes import Array, Data, Model
from mjxctrl.timestep import Status

_LARGE = 32  # With more dofs than this, a whole tile's matrices would not stay in cache.


class TunedBackend(Backend):
    name = "mjx"
    can_hold = True

    def __init__(self, mj_model: mujoco.MjModel, contact_slots: int | None):
        if contact_slots is not None and contact_slots < 1:
            raise UsageError(f"contact_slots must be 1 or more; got {contact_slots}.")
        check_model(mj_model, tuned=True)
        super().__init__(mj_model, contact_slots)
        self._detect = Detector(mj_model, contact_slots)
        warn_of_single_contacts(mj_model, self._detect.pairs)
        self._in_lanes = functools.cache(self._wrap)

    def step(self, inputs: Fields, overrides: Fields, substeps: int) -> Fields:
        return self._in_lanes(self._step, substeps=substeps)({"held": False} | inputs, overrides)

    def forward(self, inputs: Fields, overrides: Fields, actuation: bool) -> Fields:
        return self._in_lanes(self._forward)(inputs | {"held": not actuation}, overrides)

    def kinematics(self, inputs: Fields, overrides: Fields) -> Fields:
        return self._in_lanes(self._kinematics)(inputs, overrides)

    def count_contacts(self, inputs: Fields, overrides: Fields, enough: int) -> jax.Array:
        if not self._detect.slots:
            return jnp.int32(0)
        return self._in_lanes(self._count_contacts, enough=enough)(inputs, overrides)

    def describe(self) -> dict[str, str]:
        slots, pairs = self._detect.slots, len(self._detect.pairs.first)
        ours = np.isin(self.mj_model.sensor_type, list(sensors.OURS))
        return {
            "kinematics, inertia, bias forces": "mjxctrl",
            "tendons, passive forces, actuators": "MJX",
            "collisions": f"mjxctrl, {pairs} pairs into {slots} slots" if slots else "none",
            "constraint solver, integrator": "mjxctrl",
            "sensors": f"{ours.sum()} by mjxctrl, {(~ours).sum()} by MJX",
        }

    def _wrap(
        self, operation: Callable[..., Any], **options: Any
    ) -> Callable[[Fields, Fields], Any]:
        @jax.default_matmul_precision("highest")
        def run(inputs: Fields, overrides: Fields) -> Any:
            stock = self.to_mjx_model({})
            # Damping is implicit in our own integrator.
            flags = stock.opt.disableflags | mjx.DisableBit.EULERDAMP
            options_for_stages = {"opt.disableflags": flags, "opt.jacobian": mjx.JacobianType.DENSE}
            m = Model(self.mj_model, stock.tree_replace(options_for_stages), overrides)
            return operation(m, inputs | self._blank_results(len(inputs["time"])), **options)

        return in_lanes(run, TILE // 2 if self.mj_model.nv > _LARGE else TILE)

    def _blank_results(self, lanes: int) -> Fields:
        shapes = {name: self.reference_fields[name].shape for name in (*FORCES, "sensordata")}
        blank = {name: jnp.zeros((*shape, lanes)) for name, shape in shapes.items()}
        return blank | {"status": jnp.zeros(lanes, jnp.int32)}

    def _kinematics(self, m: Model, state: Fields) -> Fields:
        d = Data(**state)
        kinematics(m, d)
        return d.select(POSES)

    def _count_contacts(self, m: Model, state: Fields, enough: int) -> Array:
        return self._detect.count(m, Data(**state, **self._kinematics(m, state)), enough)

    def _forward(self, m: Model, state: Fields) -> Fields:
        d = self._accelerate(m, state, sense=True)
        sensors.sense_state(m, d)
        return d.select((*OUTPUTS, "status"))

    def _step(self, m: Model, state: Fields, substeps: int) -> Fields:
        def substep(i: Array, state: Fields) -> Fields:
            def forward(state: Fields, is_start: Array) -> Data:
                return self._accelerate(m, state, sense=is_start & (i == substeps - 1))

            return integrators.advance(m, state, forward)

        d = _locate(
            m,
            substep(0, state) if substeps == 1 else jax.lax.fori_loop(0, substeps, substep, state),
        )
        sensors.sense_state(m, d)
        return d.select((*INPUTS, *OUTPUTS, "status"))

    def _accelerate(self, m: Model, state: Fields, sense: Array) -> Data:
        """The forward dynamics, and if `sense` holds, the force sensors."""
        d = _locate(m, state)
        dynamics.inertia(m, d)
        dynamics.bias(m, d)
        forces.smooth_forces(m, d)
        self._constrain(m, d)

        def sensed() -> Array:
            scratch = Data(**vars(d))
            sensors.sense_forces(m, scratch)
            return scratch.sensordata

        if int(mujoco.mjtStage.mjSTAGE_ACC) in m.sensor_needstage:
            d.sensordata = (
                sensed() if sense is True else jax.lax.cond(sense, sensed, lambda: d.sensordata)
            )
        return d

    def _constrain(self, m: Model, d: Data) -> None:
        groups: dict[str, Any] = {}
        if any(general.counts(m)):
            groups["general"] = general.GeneralRows(m, d)
        if limits.limited(m).any():
            groups["limits"] = limits.JointLimits(m, d)
        if self._detect.slots:
            contacts = self._detect(m, d)
            overflow = contacts.found > self._detect.slots
            d.status |= jnp.where(overflow, jnp.int32(Status.CONTACT_OVERFLOW), 0)
            groups["contacts"] = ContactRows(m, d, self._detect.pairs, contacts)
        d.qacc, residuals = solver.solve(d.M, d.qfrc_smooth, d.qacc_warmstart, [*groups.values()])
        solved = dict(zip(groups, zip(groups.values(), residuals, strict=True), strict=True))
        d.contact_rows = groups.get("contacts")
        d.contact_force = d.contact_rows and d.contact_rows.force(residuals[-1])
        if m.opt.noslip_iterations:
            noslip.suppress_slip(m, d, solved.get("general"), solved.get("contacts"))


def _locate(m: Model, state: Fields) -> Data:
    """All that follows from positions and velocities alone and is carried between steps."""
    d = Data(**state)
    kinematics(m, d)
    dynamics.velocities(m, d)
    forces.tendons(m, d)
    return d
