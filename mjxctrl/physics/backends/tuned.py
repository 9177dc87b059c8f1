"""The `mjx` backend: MJX's pipeline, with its slow and its missing stages replaced."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.backends.coverage import check_model, warn_of_single_contacts
from mjxctrl.physics.engine import integrators
from mjxctrl.physics.engine.collision.detection import Detector
from mjxctrl.physics.engine.constraints import contacts, general, limits
from mjxctrl.physics.engine.sensors import readings
from mjxctrl.physics.engine.smooth import dynamics, forces
from mjxctrl.physics.engine.smooth.kinematics import kinematics
from mjxctrl.physics.engine.solver import newton, noslip
from mjxctrl.physics.engine.types import Array, Data, Model
from mjxctrl.physics.fields import FORCES, INPUTS, OUTPUTS, POSES, Between, Fields
from mjxctrl.physics.transforms.batching import in_lanes
from mjxctrl.physics.transforms.fusion import as_one_kernel
from mjxctrl.timestep import Status

_LARGE = 32  # Past so many dofs, the matrices of a whole tile no longer fit in cache.

Stage = Callable[[Model, Data], None]


class TunedBackend(Backend):
    name = "mjx"
    can_hold = True

    def __init__(self, mj_model: mujoco.MjModel, contact_slots: int | None):
        check_model(mj_model, tuned=True)
        super().__init__(mj_model, contact_slots)
        self._detect = Detector(mj_model, contact_slots)
        self._detect_between = functools.cache(functools.partial(Detector, mj_model, None))
        warn_of_single_contacts(mj_model, self._detect.pairs)
        self._in_lanes = functools.cache(self._wrap)

    def step(self, inputs: Fields, overrides: Fields, substeps: int) -> Fields:
        step = self._in_lanes(self._step, (*INPUTS, *OUTPUTS, "status"), substeps=substeps)
        return step({"held": False} | inputs, overrides)

    def step_then_forward(self, inputs: Fields, overrides: Fields, substeps: int) -> Fields:
        if self.mj_model.opt.integrator == int(mujoco.mjtIntegrator.mjINT_RK4):
            return super().step_then_forward(inputs, overrides, substeps)
        wanted = (*INPUTS, *OUTPUTS, "status")
        step = self._in_lanes(self._step, wanted, substeps=substeps, then_forward=True)
        return step({"held": False} | inputs, overrides)

    def forward(self, inputs: Fields, overrides: Fields, actuation: bool) -> Fields:
        forward = self._in_lanes(self._forward, (*OUTPUTS, "status"))
        return forward(inputs | {"held": not actuation}, overrides)

    def kinematics(self, inputs: Fields, overrides: Fields) -> Fields:
        return self._in_lanes(self._kinematics, POSES)(inputs, overrides)

    def count_contacts(
        self, inputs: Fields, overrides: Fields, enough: int, between: Between | None
    ) -> jax.Array:
        detect = self._detect_between((between,)) if between else self._detect
        if not detect.slots:
            return jnp.int32(0)
        count = self._in_lanes(self._count_contacts, ("ncon",), detect=detect, enough=enough)
        return count(inputs, overrides)["ncon"]

    def touching(
        self, inputs: Fields, overrides: Fields, pairs: tuple[Between, ...], in_gap: bool
    ) -> jax.Array:
        touching = self._in_lanes(self._touching, ("touching",), pairs=pairs, in_gap=in_gap)
        return touching(inputs, overrides)["touching"]

    def describe(self) -> dict[str, str]:
        slots, pairs = self._detect.slots, len(self._detect.pairs.first)
        ours = np.isin(self.mj_model.sensor_type, list(readings.OURS))
        return {
            "kinematics, inertia, bias forces": "mjxctrl",
            "tendons, passive forces, actuators": "MJX",
            "collisions": f"mjxctrl, {pairs} pairs into {slots} slots" if slots else "none",
            "constraint solver, integrator": "mjxctrl",
            "sensors": f"{ours.sum()} by mjxctrl, {(~ours).sum()} by MJX",
        }

    def _wrap(
        self, operation: Callable[..., Data], wanted: tuple[str, ...], **options: Any
    ) -> Callable[[Fields, Fields], Any]:
        @jax.default_matmul_precision("highest")
        def run(inputs: Fields, overrides: Fields) -> Any:
            stock = self.to_mjx_model({})
            # Damping is implicit in our own integrator.
            flags = stock.opt.disableflags | mjx.DisableBit.EULERDAMP
            options_for_stages = {"opt.disableflags": flags, "opt.jacobian": mjx.JacobianType.DENSE}
            m = Model(self.mj_model, stock.tree_replace(options_for_stages), overrides)
            state = inputs | self._blank_results(len(inputs["time"]))
            return operation(m, state, **options).select(wanted)

        flags = {"touching": np.zeros(len(options["pairs"]), bool)} if "pairs" in options else None
        return in_lanes(run, flags or self.examples(wanted), is_large=self.mj_model.nv > _LARGE)

    def _blank_results(self, lanes: int) -> Fields:
        shapes = {name: self.reference_fields[name].shape for name in (*FORCES, "sensordata")}
        blank = {name: jnp.zeros((*shape, lanes)) for name, shape in shapes.items()}
        return blank | {"status": jnp.zeros(lanes, jnp.int32)}

    def _kinematics(self, m: Model, state: Fields) -> Data:
        return _run(m, Data(**state), kinematics)

    def _count_contacts(self, m: Model, state: Fields, detect: Detector, enough: int) -> Data:
        d = _run(m, Data(**state), kinematics)
        return Data(ncon=detect.count(m, d, enough))

    def _touching(self, m: Model, state: Fields, pairs: tuple[Between, ...], in_gap: bool) -> Data:
        d, detect = _run(m, Data(**state), kinematics), self._detect_between(pairs)
        if in_gap:
            widened = {"geom_margin": m.geom_margin + m.geom_gap}
            widened["pair_margin"] = m.pair_margin + m.pair_gap
            m = Model(m.compiled, m.stock, m.overrides | widened)
        return Data(touching=detect.touching(m, d))

    def _forward(self, m: Model, state: Fields) -> Data:
        d = self._accelerate(m, state, sense=True)
        readings.sense_state(m, d)
        return d

    def _step(self, m: Model, state: Fields, substeps: int, then_forward: bool = False) -> Data:
        """A closing forward is one more trip, which goes nowhere: it needs no second pipeline."""
        trips = substeps + then_forward

        def substep(i: Array, state: Fields) -> Fields:
            def forward(state: Fields, is_start: Array) -> Data:
                return self._accelerate(m, state, sense=is_start & (i == trips - 1))

            return integrators.advance(m, state, forward, stays=then_forward and i == substeps)

        d = _locate(
            m, substep(0, state) if trips == 1 else jax.lax.fori_loop(0, trips, substep, state)
        )
        readings.sense_state(m, d)
        return d

    def _accelerate(self, m: Model, state: Fields, sense: Array) -> Data:
        """The forward dynamics, and if `sense` holds, the force sensors."""
        d = _locate(m, state, dynamics.inertia, dynamics.bias)
        forces.smooth_forces(m, d)
        d.contacts = self._detect(m, d) if self._detect.slots else None
        few = general.GeneralRows(m, d) if any(general.counts(m)) else None
        d = _run(m, d, functools.partial(self._constrain, few=few))

        def sensed() -> Array:
            scratch = Data(**vars(d))
            readings.sense_forces(m, scratch)
            return scratch.sensordata

        if int(mujoco.mjtStage.mjSTAGE_ACC) in m.sensor_needstage:
            d.sensordata = (
                sensed() if sense is True else jax.lax.cond(sense, sensed, lambda: d.sensordata)
            )
        return d

    def _constrain(self, m: Model, d: Data, few: general.GeneralRows | None) -> None:
        groups: dict[str, Any] = {}
        if limits.limited(m).any():
            groups["limits"] = newton.Group(limits.JointLimits(m, d))
        if few:
            groups["general"] = newton.Group(few)
        if d.contacts:
            overflow = d.contacts.found > self._detect.slots
            d.status |= jnp.where(overflow, jnp.int32(Status.CONTACT_OVERFLOW), 0)
            rows = contacts.contact_rows(m, d, self._detect.pairs, d.contacts)
            groups["contacts"] = newton.Group(rows, d.contacts.used)
        d.qacc, residuals = newton.solve(d.M, d.qfrc_smooth, d.qacc_warmstart, [*groups.values()])
        solved = {name: (groups[name].rows, x) for name, x in zip(groups, residuals, strict=True)}
        if d.contacts:
            d.contact_bodies = contacts.touching_bodies(m, self._detect.pairs, d.contacts.pair)
            d.contact_force = rows.force(residuals[-1])
        if m.opt.noslip_iterations:
            noslip.suppress_slip(m, d, solved.get("general"), solved.get("contacts"))


def _locate(m: Model, state: Fields, *more: Stage) -> Data:
    """All that follows from positions and velocities alone and is carried between steps."""
    d = _run(m, Data(**state), kinematics, dynamics.velocities, *more)
    forces.tendons(m, d)
    return d


def _run(m: Model, d: Data, *stages: Stage) -> Data:
    """The data after these stages, which are compiled as one kernel."""

    def changes() -> Fields:
        scratch = Data(**vars(d))
        for stage in stages:
            stage(m, scratch)
        return {name: x for name, x in vars(scratch).items() if x is not vars(d).get(name)}

    return Data(**vars(d) | as_one_kernel(changes))
