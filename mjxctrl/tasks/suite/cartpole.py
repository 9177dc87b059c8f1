"""Cartpole: balance a chain of poles on a cart, after swinging it up or not."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl.composer.task import Task
from mjxctrl.entities import parts
from mjxctrl.errors import check_count
from mjxctrl.physics.physics import Physics
from mjxctrl.rewards import tolerance
from mjxctrl.tasks.domain import Domain
from mjxctrl.tasks.suite import terms

_POLES = slice(2, None)  # The bodies after the world and the cart.


@dataclasses.dataclass(frozen=True)
class Balance(Task):
    swing_up: bool = False
    sparse: bool = False
    num_poles: int = 1

    def __post_init__(self) -> None:
        check_count("num_poles", self.num_poles, 1, 100)

    def build(self) -> mujoco.MjSpec:
        spec = parts.new_model("cart-pole", timestep=0.01, disable=["contact"])
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_RK4
        spec.option.enableflags = mujoco.mjtEnableBit.mjENBL_ENERGY
        world, poles = spec.worldbody, self.num_poles
        parts.floor(spec, (4, 4, 0.2), pos=(0, 0, 1 - poles - 0.05))
        for name, y in (("rail1", 0.07), ("rail2", -0.07)):
            world.add_geom(
                name=name, type=parts.CAPSULE, size=(0.02, 2, 0), pos=(0, y, 1), zaxis=parts.X,
                material="decoration",
            )  # fmt: skip
        world.add_light(name="light", pos=(0, 0, 6))
        world.add_camera(name="fixed", pos=(0, -max(4, 1 + 2 * poles), 1), zaxis=(0, -1, 0))
        world.add_camera(
            name="lookatcart", pos=(0, -2 * poles, 2), mode=parts.LOOK_AT, targetbody="cart"
        )

        body = world.add_body(name="cart", pos=parts.Z)
        body.add_joint(
            name="slider", type=parts.SLIDE, axis=parts.X, range=(-1.8, 1.8), damping=5e-4,
            solref_limit=(0.08, 1),
        )  # fmt: skip
        body.add_geom(name="cart", type=parts.BOX, size=(0.2, 0.15, 0.1), mass=1, material="self")
        for i in range(1, poles + 1):
            body = body.add_body(name=f"pole_{i}", pos=(0, 0, 0 if i == 1 else 1))
            body.add_joint(name=f"hinge_{i}", axis=parts.Y, damping=2e-6)
            parts.rod(body, f"pole_{i}", 0.045, parts.Z, mass=0.1)
        parts.motor(spec, "slider", gear=10, name="slide")
        return spec

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        position_key, velocity_key = jax.random.split(key)
        shape = physics.data.qpos.shape
        if self.swing_up:
            spread = jnp.full(shape, 0.1).at[:2].set(0.01)
            qpos = (spread * jax.random.normal(position_key, shape)).at[1].add(math.pi)
        else:
            spread = jnp.full(shape, 0.034).at[0].set(0.1)
            qpos = jax.random.uniform(position_key, shape, minval=-spread, maxval=spread)
        physics = physics.named.data.qpos.at[:].set(qpos)
        return physics.named.data.qvel.at[:].set(0.01 * jax.random.normal(velocity_key, shape))

    def observe(self, physics: Physics) -> dict[str, jax.Array]:
        data = physics.named.data
        return {
            "position": jnp.append(data.qpos["slider"], data.xmat[_POLES, ["zz", "xz"]]),
            "velocity": physics.data.qvel,
        }

    def reward(self, physics: Physics) -> jax.Array:
        cart, cosines = physics.data.qpos[0], physics.named.data.xmat[_POLES, "zz"]
        if self.sparse:
            return tolerance(cart, (-0.25, 0.25)) * tolerance(cosines, (0.995, math.inf)).prod()
        upright = (1 + cosines.mean()) / 2
        centred = (1 + tolerance(cart, margin=2)) / 2
        slow = (1 + tolerance(physics.data.qvel[1:], margin=5).min()) / 2
        return upright * centred * slow * terms.small_control(physics)


DOMAIN = Domain(
    {
        "balance": Balance(),
        "balance_sparse": Balance(sparse=True),
        "swingup": Balance(swing_up=True),
        "swingup_sparse": Balance(swing_up=True, sparse=True),
        "two_poles": Balance(swing_up=True, num_poles=2),
        "three_poles": Balance(swing_up=True, num_poles=3),
    },
    time_limit=10,
    extra=("two_poles", "three_poles"),
)
