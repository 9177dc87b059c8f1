"""The whole step, stage by stage: C's mj_forward and mj_step."""

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl.physics.engine import integrators
from mjxctrl.physics.engine.collision.detection import Detector
from mjxctrl.physics.engine.constraints import assembly
from mjxctrl.physics.engine.constraints.general import general_rows
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.sensors import readings
from mjxctrl.physics.engine.smooth import dynamics, forces
from mjxctrl.physics.engine.smooth.kinematics import kinematics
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
from mjxctrl.physics.transforms.fusion import materialize, one_kernel


def forward_dynamics(m: Model, detector: Detector, state: State, actuated: Array) -> Dynamics:
    """The accelerations at a state. `actuated`, (L,), is MuJoCo's actuation flag in each lane."""
    poses, velocities, inertia, bias = _rigid_bodies(m, state)
    motion = Motion(state, poses, velocities, forces.tendon(m, state, poses, velocities))
    inertia, bias = forces.tendon_armature(m, motion, inertia, bias)
    passive = forces.passive(m, motion)
    actuation = forces.actuation(m, motion, passive, actuated)
    smooth = passive.qfrc_passive - bias.qfrc_bias + actuation.qfrc_actuator + state.qfrc_applied

    contacts = detector.collision(m, poses.geoms)
    general = general_rows(m, motion)  # MJX's matrix products would split the kernel.

    @one_kernel
    def constrained(smooth: Array) -> Solution:
        constraints = assembly.make_constraint(m, motion, general, detector.pairs, contacts)
        mass = inertia.mass_matrix
        solved = newton.solve(mass, smooth, state.qacc_warmstart, constraints.groups)
        qacc, contact_force = noslip.noslip(m, mass, constraints, solved)
        return Solution(qacc, assembly.on_bodies(m, detector.pairs, contacts, contact_force))

    return Dynamics(motion, inertia, bias, actuation, contacts, constrained(materialize(smooth)))


@one_kernel
def _rigid_bodies(m: Model, state: State) -> tuple[Poses, Velocities, Inertia, Bias]:
    poses = kinematics(m, state)
    velocities = dynamics.com_velocities(m, state, poses)
    inertia = dynamics.composite_rigid_body(m, poses, velocities)
    return poses, velocities, inertia, dynamics.newton_euler(m, state, poses, velocities, inertia)


def forward(m: Model, detector: Detector, state: State, actuated: Array) -> tuple[Motion, Forces]:
    """The forward dynamics and all the sensors."""
    now = forward_dynamics(m, detector, state, actuated)
    return _observed(m, now.motion, _forces(m, now, _no_forces(m, state), sense=True))


def step(
    m: Model, detector: Detector, state: State, mask: Array, substeps: int, then_forward: bool
) -> tuple[Motion, Forces]:
    """The motion after `substeps` timesteps, and the forces of the last, or `then_forward`'s.

    A lane outside the `mask`, (L,), does not move, and gets the forces of an unactuated `forward`.
    `then_forward` is one more pass that moves no lane. So neither compiles a second pipeline.
    """
    passes = substeps + then_forward

    def substep(i: Array | int, carry: tuple[State, Forces]) -> tuple[State, Forces]:
        def evaluate(state: State, is_start: Array | bool, kept: Forces) -> tuple[Dynamics, Forces]:
            now = forward_dynamics(m, detector, state, actuated=mask)
            return now, _forces(m, now, kept, sense=is_start & (i == passes - 1))

        state, kept = carry
        moves = mask & (i < substeps) if then_forward else mask
        if m.opt.integrator == int(mujoco.mjtIntegrator.mjINT_RK4):
            after, kept = integrators.runge_kutta(m, state, moves, evaluate, kept)
        else:
            now, kept = evaluate(state, True, kept)
            after = integrators.euler(m, now)
        return choose(moves, after, state), kept

    start = state, _no_forces(m, state)
    state, kept = substep(0, start) if passes == 1 else jax.lax.fori_loop(0, passes, substep, start)
    poses, velocities = _poses_and_velocities(m, state)
    tendons = forces.tendon(m, state, poses, velocities)
    return _observed(m, Motion(state, poses, velocities, tendons), kept)


@one_kernel
def _poses_and_velocities(m: Model, state: State) -> tuple[Poses, Velocities]:
    poses = kinematics(m, state)
    return poses, dynamics.com_velocities(m, state, poses)


def _observed(m: Model, motion: Motion, kept: Forces) -> tuple[Motion, Forces]:
    return motion, kept._replace(sensordata=readings.sense_motion(m, motion, kept.sensordata))


def _forces(m: Model, now: Dynamics, kept: Forces, sense: Array | bool) -> Forces:
    sensordata = readings.sense_forces(m, now, kept.sensordata, sense)
    overflowed = kept.overflowed | now.contacts.overflows if now.contacts else kept.overflowed
    actuation = now.actuation
    return Forces(
        now.solution.qacc, actuation.actuator_force, actuation.qfrc_actuator, sensordata, overflowed
    )


def _no_forces(m: Model, state: State) -> Forces:
    sizes = m.nv, m.compiled.nu, m.nv, m.compiled.nsensordata
    qacc, force, qfrc, sensordata = (jnp.zeros((size, state.lanes)) for size in sizes)
    return Forces(qacc, force, qfrc, sensordata, jnp.zeros(state.lanes, bool))
