"""Ball in cup: swing a ball on a string up into the cup from which it hangs."""

import dataclasses

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl.composer.initializers.sampling import contact_free, resample, uniform
from mjxctrl.composer.task import Task
from mjxctrl.entities import parts
from mjxctrl.physics.physics import Physics
from mjxctrl.tasks.domain import Domain

_CUP_OUTLINE = [
    (-0.05, 0),
    (-0.05, -0.075),
    (-0.025, -0.1),
    (0.025, -0.1),
    (0.05, -0.075),
    (0.05, 0),
]


@dataclasses.dataclass(frozen=True)
class Catch(Task):
    def build(self) -> mujoco.MjSpec:
        spec = parts.new_model("ball in cup", timestep=0.002)
        parts.narrow_stage(spec)
        cup = spec.worldbody.add_body(name="cup", pos=(0, 0, 0.6))
        ball = spec.worldbody.add_body(name="ball", pos=(0, 0, 0.2))
        for name, axis in (("x", parts.X), ("z", parts.Z)):
            cup.add_joint(name=f"cup_{name}", type=parts.SLIDE, axis=axis, damping=3, stiffness=20)
            ball.add_joint(name=f"ball_{name}", type=parts.SLIDE, axis=axis)
            parts.motor(spec, f"cup_{name}", gear=5, name=name)
        parts.bent_rod(cup, "cup_part", 0.008, _CUP_OUTLINE)
        parts.marker(cup, "cup", 0.005, pos=(0, 0, -0.108))
        parts.marker(cup, "target", (0.05, 0.006, 0.05), type=parts.BOX, pos=(0, 0, -0.05), group=4)
        parts.ball(ball, "ball", 0.025, material="effector")
        parts.marker(ball, "ball", 0.005)
        parts.string(spec, "string", ["ball", "cup"], range=(0, 0.3), width=0.003)
        return spec

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        def place_ball(physics: Physics, key: jax.Array) -> Physics:
            offset = uniform(key, (-0.2, 0.2), (0.2, 0.5))
            return physics.named.data.qpos.at[["ball_x", "ball_z"]].set(offset)

        return resample(physics, key, place_ball, contact_free)

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        return {"position": physics.data.qpos, "velocity": physics.data.qvel}

    def reward(self, physics: Physics) -> jax.Array:
        data, model = physics.named.data, physics.named.model
        offset = data.site_xpos["target", ["x", "z"]] - data.xpos["ball", ["x", "z"]]
        room = model.site_size["target", ["x", "z"]] - model.geom_size["ball", 0]
        return jnp.all(jnp.abs(offset) < room)


DOMAIN = Domain({"catch": Catch()}, time_limit=20, control_timestep=0.02, contact_slots=4)
