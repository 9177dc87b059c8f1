"""Small scenes of entities."""

import jax
import jax.numpy as jnp

import mjxctrl
from mjxctrl import mjcf
from mjxctrl.composer.environment import compiled_task
from mjxctrl.physics.physics import at_rest as physics_at_rest

KEY = jax.random.key(0)
FLOOR = '<mujoco model="arena"><worldbody><geom name="floor" type="plane" size="1 1 1"/></worldbody></mujoco>'  # noqa: E501
CART = """
<mujoco model="cart"><option timestep="0.01"/><worldbody><body name="cart" pos="0 0 1">
  <joint name="rail" type="slide" axis="1 0 0"/><geom name="hull" size="0.1" mass="1"/>
</body></worldbody><actuator><motor name="push" joint="rail" ctrlrange="-1 1"/></actuator></mujoco>
"""


def entity(xml, kind=mjxctrl.Entity):
    return kind(mjcf.from_string(xml))


def prop(name="prop", geom='size="0.1"'):
    return entity(f'<mujoco model="{name}"><worldbody><geom {geom}/></worldbody></mujoco>')


class Show(mjxctrl.Task):
    """Any entity as a task. Keyword arguments stand in for its methods."""

    def __init__(self, root, **methods):
        self.root = root
        vars(self).update(methods)

    def build(self):
        return self.root

    def reward(self, physics):
        return jnp.zeros(())


def at_rest(root, backend="mujoco", **options):
    return physics_at_rest(
        compiled_task(mjxctrl.Env(Show(root), backend=backend, **options)).backend
    )
