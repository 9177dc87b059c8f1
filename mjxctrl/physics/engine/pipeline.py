"""The whole step, stage by stage: C's mj_forward and mj_step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl.physics.engine import extra_fields, integrators
from mjxctrl.physics.engine.collision.detection import Detector
from mjxctrl.physics.engine.constraints import assembly
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.sensors import readings
from mjxctrl.physics.engine.sensors.contact import Source
from mjxctrl.physics.engine.smooth import dynamics, tendons
from mjxctrl.physics.engine.smooth.actuation import actuation
from mjxctrl.physics.engine.smooth.kinematics import kinematics
from mjxctrl.physics.engine.smooth.passive import passive
from mjxctrl.physics.engine.smooth.transmission import transmission
from mjxctrl.physics.engine.solver import newton, noslip
from mjxctrl.physics.engine.types import (
    Bias,
    Dynamics,
    Forces,
    Inertia,
    Motion,
    Poses,
    Solution,
    State,
    Velocities,
)
from mjxctrl.physics.fields import Array
from mjxctrl.physics.transforms.batching import choose
from mjxctrl.physics.transforms.derivatives import recomputed
from mjxctrl.physics.transforms.fusion import materialize, one_kernel


class Detectors(NamedTuple):
    dynamics: Detector
    sensors: Detector | None  # For the contacts that are sensed after the last substep.


def forward_dynamics(m: Model, detector: Detector, state: State, actuated: Array) -> Dynamics:
    """The accelerations at a state. `actuated`, (L,), is MuJoCo's actuation flag in each lane."""
    poses, velocities, inertia, bias = _rigid_bodies(m, state)
    motion = Motion(state, poses, velocities, tendons.tendon(m, state, poses, velocities))
    inertia, bias = tendons.add_armature(m, motion, inertia, bias)
    pairs, contacts = detector.pairs, detector.collision(m, poses.geoms)

    passive_forces = passive(m, motion, pairs, contacts)
    drive = actuation(m, state, transmission(m, motion, pairs, contacts), passive_forces, actuated)
    smooth = passive_forces.qfrc_passive - bias.qfrc_bias + drive.qfrc_actuator + state.qfrc_applied

    @one_kernel
    def constrained(smooth: Array) -> Solution:
        constraints, mass = (
            assembly.make_constraint(m, motion, bias, pairs, contacts),
            inertia.mass_matrix,
        )
        solved = newton.solve(mass, smooth, state.qacc_warmstart, constraints.groups)
        qacc, general_force, contact_force = noslip.noslip(m, mass, constraints, solved)
        return Solution(qacc, assembly.on_bodies(m, pairs, contacts, contact_force), general_force)

    smooth = materialize(smooth)
    return Dynamics(motion, inertia, bias, drive, smooth, pairs, contacts, constrained(smooth))


@one_kernel
def _rigid_bodies(m: Model, state: State) -> tuple[Poses, Velocities, Inertia, Bias]:
    poses = kinematics(m, state)
    velocities = dynamics.com_velocities(m, state, poses)
    inertia = dynamics.composite_rigid_body(m, poses, velocities)
    return poses, velocities, inertia, dynamics.newton_euler(m, state, poses, velocities, inertia)


def forward(m: Model, detectors: Detectors, state: State, actuated: Array) -> tuple[Motion, Forces]:
    """The forward dynamics and all the sensors."""
    now = forward_dynamics(m, detectors.dynamics, state, actuated)
    kept = _forces(m, now, _no_forces(m, detectors, state), sense=True, is_last=True)
    return _observed(m, detectors, now.motion, actuated, kept)


def step(
    m: Model,
    detectors: Detectors,
    state: State,
    mask: Array,
    substeps: Array | int,
    then_forward: Array | bool,
) -> tuple[Motion, Forces]:
    """The motion after `substeps` timesteps, and the forces of the last, or `then_forward`'s.

    A lane outside the `mask`, (L,), does not move, and gets the forces of an unactuated `forward`.
    `then_forward` is one more pass that moves no lane. So neither compiles a second pipeline.
    """
    passes = substeps + then_forward

    @recomputed
    def substep(i: Array | int, carry: tuple[State, Forces]) -> tuple[State, Forces]:
        def evaluate(state: State, is_start: Array | bool, kept: Forces) -> tuple[Dynamics, Forces]:
            now = forward_dynamics(m, detectors.dynamics, state, actuated=mask)
            return now, _forces(m, now, kept, is_start & (i == passes - 1), i == passes - 1)

        state, kept = carry
        moves = mask if then_forward is False else mask & (i < substeps)
        if m.opt.integrator == int(mujoco.mjtIntegrator.mjINT_RK4):
            after, kept = integrators.runge_kutta(m, state, moves, evaluate, kept)
        else:
            now, kept = evaluate(state, True, kept)
            after = integrators.euler(m, now)
        return choose(moves, after, state), kept

    start = state, _no_forces(m, detectors, state)
    is_single = isinstance(passes, int) and passes == 1
    state, kept = substep(0, start) if is_single else jax.lax.fori_loop(0, passes, substep, start)
    poses, velocities = _poses_and_velocities(m, state)
    motion = Motion(state, poses, velocities, tendons.tendon(m, state, poses, velocities))
    return _observed(m, detectors, motion, mask, kept)


@one_kernel
def _poses_and_velocities(m: Model, state: State) -> tuple[Poses, Velocities]:
    poses = kinematics(m, state)
    return poses, dynamics.com_velocities(m, state, poses)


def _observed(
    m: Model, detectors: Detectors, motion: Motion, actuated: Array, kept: Forces
) -> tuple[Motion, Forces]:
    watched, most = None, kept.most_contacts
    if (detector := detectors.sensors) and (contacts := detector.collision(m, motion.poses.geoms)):
        watched, most = Source(motion, detector.pairs, contacts), jnp.maximum(most, contacts.found)
    return motion, kept._replace(
        sensordata=readings.sense_motion(m, motion, watched, actuated, kept.sensordata),
        most_contacts=most,
        extra=kept.extra | extra_fields.of_motion(m, motion),
    )


def _forces(
    m: Model, now: Dynamics, kept: Forces, sense: Array | bool, is_last: Array | bool
) -> Forces:
    extra = kept.extra
    if extra:
        extra = jax.lax.cond(is_last, lambda: extra_fields.of_forces(m, now), lambda: kept.extra)
    return Forces(
        now.solution.qacc,
        now.actuation.actuator_force,
        now.actuation.qfrc_actuator,
        readings.sense_forces(m, now, kept.sensordata, sense),
        jnp.maximum(kept.most_contacts, now.contacts.found) if now.contacts else kept.most_contacts,
        extra,
    )


def _no_forces(m: Model, detectors: Detectors, state: State) -> Forces:
    sizes = m.nv, m.nu, m.nv, m.compiled.nsensordata
    qacc, force, qfrc, sensordata = (jnp.zeros((size, state.lanes)) for size in sizes)
    extra = extra_fields.no_forces(m, detectors.dynamics.slots, state.lanes)
    return Forces(qacc, force, qfrc, sensordata, jnp.zeros(state.lanes, jnp.int32), extra)
