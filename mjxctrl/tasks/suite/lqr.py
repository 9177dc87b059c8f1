"""LQR: bring a chain of masses on springs to rest, at a quadratic cost."""

import dataclasses
import math
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import scipy

from mjxctrl.composer.initializers.sampling import random_direction
from mjxctrl.composer.task import Task
from mjxctrl.entities import parts
from mjxctrl.errors import UsageError, check_count
from mjxctrl.physics.physics import Physics
from mjxctrl.rotations import norm
from mjxctrl.tasks.domain import Domain

_AT_REST = 1e-6


class Solution(NamedTuple):
    """The optimal controller, for the state x = (position, velocity)."""

    gain: np.ndarray  # The optimal action is gain @ x.
    cost: np.ndarray  # Under it, the sum of 1 - reward over all steps to come is x @ cost @ x.

    def policy(self, observation: Mapping[str, jax.Array]) -> jax.Array:
        return jnp.matmul(_state(observation), self.gain.T, precision="highest")

    def cost_to_go(self, observation: Mapping[str, jax.Array]) -> jax.Array:
        state = _state(observation)
        return jnp.einsum("...i,ij,...j", state, self.cost.copy(), state, precision="highest")


@dataclasses.dataclass(frozen=True)
class Regulate(Task):
    n_bodies: int
    n_actuators: int
    control_cost_coef: float = 0.1
    seed: int = 0  # Draws the springs, as `random` does in dm_control.

    def __post_init__(self) -> None:
        check_count("n_bodies", self.n_bodies, 1, 100)
        check_count("n_actuators", self.n_actuators, 1, self.n_bodies)
        if not self.control_cost_coef > 0:
            raise UsageError(f"control_cost_coef must be positive; got {self.control_cost_coef}.")

    def build(self) -> mujoco.MjSpec:
        spec = parts.new_model("LQR", timestep=0.03, disable=["constraint"])
        parts.set_defaults(spec.default.geom, size=0.1, material="self")
        body = spec.worldbody
        parts.floor(spec, (4, 1, 0.2))
        body.add_geom(
            name="origin", type=parts.BOX, size=(2, 0.003, 0.05), pos=(2, 0, 0.05), rgba=[0.5] * 4
        )
        body.add_light(name="light", pos=(0, 0, 2))
        body.add_camera(
            name="cam0", pos=(-1.428, -0.311, 0.856), xyaxes=(0.099, -0.995, 0, 0.35, 0.035, 0.936)
        )
        body.add_camera(name="cam1", pos=(1.787, 2.452, 4.331), xyaxes=(-1, 0, 0, 0, -0.868, 0.497))

        # dm_control spends every second number on a damping that is always zero.
        springs = np.random.RandomState(self.seed).uniform(15, 25, (self.n_bodies, 2))[:, 0]
        for i, stiffness in enumerate(springs):
            body = body.add_body(name=f"body_{i}", pos=(0.25, 0, 0 if i else 0.1))
            body.add_joint(name=f"joint_{i}", type=parts.SLIDE, axis=parts.Y, stiffness=stiffness)
            body.add_geom(name=f"geom_{i}")
            parts.marker(body, f"site_{i}", 0.01)
            if i < self.n_actuators:
                parts.motor(spec, f"joint_{i}", name=f"motor_{i}", ctrlrange=(0, 0))  # Unlimited.
            if i:
                parts.string(
                    spec,
                    f"tendon_{i - 1}",
                    [f"site_{i - 1}", f"site_{i}"],
                    width=0.02,
                    material="self",
                )
        return spec

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        return physics.named.data.qpos.at[:].set(
            math.sqrt(2) * random_direction(key, self.n_bodies)
        )

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        return {"position": physics.data.qpos, "velocity": physics.data.qvel}

    def reward(self, physics: Physics) -> jax.Array:
        data = physics.data
        return 1 - (data.qpos @ data.qpos + self.control_cost_coef * data.ctrl @ data.ctrl) / 2

    def terminated(self, physics: Physics) -> jax.Array:
        return norm(_state(self.observe(physics))) < _AT_REST

    def solve(self) -> Solution:
        """Solves the discrete Riccati equation, for the task's own control timestep."""
        model, n = self.build().compile(), self.n_bodies
        dynamics, control = np.zeros((2 * n, 2 * n)), np.zeros((2 * n, self.n_actuators))
        # The system is linear, so a finite difference of any size is exact.
        mujoco.mjd_transitionFD(
            model, mujoco.MjData(model), 1.0, True, dynamics, control, None, None
        )
        state_cost = np.diag(np.repeat([1.0, 0.0], n))
        control_cost = self.control_cost_coef * np.eye(self.n_actuators)
        value = scipy.linalg.solve_discrete_are(dynamics, control, state_cost, control_cost)
        gain = -np.linalg.solve(
            control_cost + control.T @ value @ control, control.T @ value @ dynamics
        )
        # A reward is for the state that a step reaches, so the present one costs nothing more.
        return Solution(gain, (value - state_cost) / 2)


def _state(observation: Mapping[str, jax.Array]) -> jax.Array:
    return jnp.concatenate([observation["position"], observation["velocity"]], axis=-1)


_TASKS = {
    "lqr_2_1": Regulate(n_bodies=2, n_actuators=1),
    "lqr_6_2": Regulate(n_bodies=6, n_actuators=2),
}
DOMAIN = Domain(_TASKS, time_limit=math.inf, extra=_TASKS)
