"""One of everything that the ray caster draws."""

import dataclasses

import mujoco
import numpy as np

from tests.support import XmlTask

GALLERY = """
<mujoco><statistic extent="3" center="0 0 0.3"/>
<visual><global elevation="-15" azimuth="60"/></visual>
<default><geom contype="0" conaffinity="0"/></default>
<asset>
  <material name="floor" texrepeat="0.4 0.6" texuniform="true"/>
  <material name="poster" texrepeat="1 2"/>
  <material name="dice"/>
  <material name="glow" rgba="0.9 0.2 0.2 1" emission="0.5" specular="1" shininess="0.1"/>
  <mesh name="gem" vertex="0 0 .5  .3 0 0  0 .3 0  -.3 0 0  0 -.3 0  0 0 -.2"/>
  <hfield name="hill" size="0.6 0.6 0.4 0.05" nrow="3" ncol="3" elevation="0 0 0 0 1 .5 0 0 0"/>
</asset>
<worldbody>
  <light pos="1 -1 3" dir="-1 1 -3" diffuse="0.5 0.4 0.3" cutoff="35"/>
  <light type="directional" dir="1 1 -1" diffuse="0.1 0.1 0.3" castshadow="false"/>
  <camera name="fixed" pos="0 -3 1.5" euler="72 0 0" fovy="60"/>
  <camera name="aimed" mode="targetbody" target="mover" pos="2.5 2 1.5"/>
  <geom type="plane" size="3 2 0.05" material="floor"/>
  <geom type="plane" size="0.5 0.4 0.05" pos="-1 1.5 1" euler="90 0 0" material="poster"/>
  <geom type="box" size="0.3 0.2 0.25" pos="1 1 0.6" euler="20 30 10" material="dice"/>
  <geom type="box" size="0.3 0.2 0.05" pos="-1 -1 0.1" material="poster"/>
  <geom type="cylinder" size="0.2 0.3" pos="-1.2 0 0.4" euler="40 0 0" material="poster"/>
  <geom type="ellipsoid" size="0.3 0.15 0.2" pos="0 0.8 0.5" material="glow"/>
  <geom type="mesh" mesh="gem" pos="1.3 -0.3 0.2" rgba="0.9 0.9 0.2 1"/>
  <geom type="hfield" hfield="hill" pos="0.3 -1.1 0.05" rgba="0.6 0.5 0.9 1"/>
  <geom size="0.25" pos="-2 0.5 0.4" material="poster"/>
  <geom type="capsule" size="0.2 0.2" pos="2 0.7 0.5" material="poster"/>
  <geom size="2" group="3"/><geom size="2" rgba="1 1 1 0"/>
  <site name="target" size="0.3" pos="-0.5 -0.3 0.7" rgba="1 0 1 0.4"/>
  <body name="mover" pos="0 0 0.4"><freejoint/>
    <geom name="rod" type="capsule" size="0.1 0.25" euler="0 60 0"/>
    <camera name="mounted" pos="0 -2 0.5" euler="85 0 10"/>
    <camera name="tracking" mode="track" pos="-3 0 1" xyaxes="0 -1 0 0.2 0 1"/>
  </body>
</worldbody></mujoco>
"""


@dataclasses.dataclass(frozen=True)
class Gallery(XmlTask):
    xml: str = GALLERY

    def build(self):
        spec, rng, kinds = super().build(), np.random.default_rng(0), mujoco.mjtTexture
        for name, kind, faces in [
            ("floor", kinds.mjTEXTURE_2D, 1),
            ("poster", kinds.mjTEXTURE_2D, 1),
            ("dice", kinds.mjTEXTURE_CUBE, 6),
            ("sky", kinds.mjTEXTURE_SKYBOX, 6),
        ]:
            patches = rng.integers(40, 256, (3 * faces, 3, 3), np.uint8)
            texture = spec.add_texture(
                name=name, type=kind, width=96, height=96 * faces, nchannel=3
            )
            texture.data = patches.repeat(32, 0).repeat(32, 1).tobytes()
            if material := spec.material(name):
                material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
        return spec

    def initialize(self, physics, key):
        physics = physics.named.model.geom_rgba.at["rod"].set((0.1, 0.7, 0.9, 1))
        physics = physics.named.model.site_pos.at["target", "z"].add(0.2)
        return physics.named.data.qpos.at[:].set((0.1, 0.1, 0.5, 0.99, 0, 0.1, 0.1))
