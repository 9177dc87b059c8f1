"""`Walker`: a body that any locomotion task can use."""

from collections.abc import Callable, Collection, Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from mjxctrl import mjcf, rotations
from mjxctrl.composer.entity import Entity, all_joints
from mjxctrl.composer.observation import pixels
from mjxctrl.composer.observation.observable import Observable
from mjxctrl.entities import parts
from mjxctrl.entities.arenas.arena import Arena
from mjxctrl.entities.walkers import rescaling
from mjxctrl.errors import check_positive, check_switches
from mjxctrl.physics.physics import Physics

_IMAGE_SIDE = 64
_LIGHTEST_TOUCH = 1e-3  # Newtons.
_SENSORS = ("accelerometer", "force", "gyro", "torque", "velocimeter")


class Walker(Entity):
    """A model with a torso, and the senses that follow from its joints and sensors.

    Args:
      model: Standing at the origin, on ground at z = 0. It may have a free joint of its own.
      torso: The name of the body whose frame is the egocentric one.
      feet: Names of bodies. Their geoms, and those of the bodies on them, may touch the ground.
      end_effectors: Names of the bodies whose places it senses. The default is its feet.
      camera: Observes the image of the model's camera "egocentric", 64 by 64.

    Attributes:
      torso: The body.
      feet: The geoms that may touch the ground.
      end_effectors: The bodies.
      actuators: In the order of the action.
      observed_joints: Those that an actuator drives, in the same order.
      tracked_bodies: Those whose poses a motion capture clip records. By default they are all.
    """

    _upright: tuple[Sequence[float], Sequence[float]] | None = (
        None  # Its pose, if that is not the model's own.
    )
    _unseen_groups: Collection[int] = ()  # Of geoms, by its own camera.

    def __init__(
        self,
        model: mjcf.Model | mujoco.MjSpec,
        torso: str,
        feet: Sequence[str],
        end_effectors: Sequence[str] | None = None,
        *,
        camera: bool = False,
    ):
        super().__init__(model)
        check_switches(camera=camera)
        self.torso = self.model.find("body", torso)
        self.feet = [geom for foot in self._bodies(feet) for geom in foot.find_all("geom")]
        self.end_effectors = self._bodies(feet if end_effectors is None else end_effectors)
        self.actuators = self.model.find_all("actuator")
        self.observed_joints = [
            self.model.find("joint", actuator.target)
            for actuator in self.actuators
            if actuator.trntype == mujoco.mjtTrn.mjTRN_JOINT
        ]
        self.tracked_bodies = self.model.find_all("body")
        self._speedometer = parts.sensor(
            self.model.spec, "subtreelinvel", "centre_of_mass_velocity", body=torso
        )

        touch = self._readings("touch")
        self._sense(
            body_height=lambda physics: physics.bind(self.torso).xpos[2],
            end_effectors_pos=lambda physics: self._places(physics, self.end_effectors),
            joints_pos=lambda physics: physics.bind(self.observed_joints).qpos,
            joints_vel=lambda physics: physics.bind(self.observed_joints).qvel,
            sensors_touch=lambda physics: (touch(physics) > _LIGHTEST_TOUCH).astype(float),
            world_zaxis=lambda physics: physics.bind(self.torso).xmat[6:],
            **{f"sensors_{kind}": self._readings(kind) for kind in _SENSORS},
        )
        self._offer(
            orientation=lambda physics: physics.bind(self.torso).xmat,
            position=lambda physics: physics.bind(self.torso).xpos,
            prev_action=lambda physics: physics.bind(self.actuators).ctrl,
        )
        if camera:
            self._sense(
                egocentric_camera=pixels.view(self.camera, _IMAGE_SIDE, self._unseen_groups)
            )

    @property
    def camera(self) -> mujoco.MjsCamera:
        return self.model.find("camera", "egocentric")

    def enter(self, arena: Entity, name: str | None = None) -> None:
        """Attaches it to `arena`, free to move."""
        is_free = any(x.type == mujoco.mjtJoint.mjJNT_FREE for x in self.joints)
        arena.attach(self, name=name or "walker", freejoint=not is_free)

    def rescale(
        self, position_factor: float, size_factor: float | None = None, mass: float | None = None
    ) -> None:
        """Changes its build, before it is given to a task.

        Args:
          position_factor: For the distances between its parts.
          size_factor: For the sizes of its shapes; by default the same. Meshes keep theirs.
          mass: Its new total. By default its densities stay as they are.
        """
        size_factor = position_factor if size_factor is None else size_factor
        check_positive(position_factor=position_factor, size_factor=size_factor)
        check_positive(**{} if mass is None else {"mass": mass})
        rescaling.resize(self.model.spec, position_factor, size_factor)
        if mass is not None:
            rescaling.set_mass(self.model.spec, "world", mass)
        if self._upright:
            self._upright = [position_factor * x for x in self._upright[0]], self._upright[1]

    def stand(
        self,
        physics: Physics,
        position: ArrayLike | Sequence[float] = (0, 0, 0),
        yaw: ArrayLike = 0.0,
    ) -> Physics:
        """Stops it, upright, on the ground at `position`, turned left by `yaw` radians."""
        physics = physics.bind(all_joints(self)).set(qpos=physics.bind(all_joints(self)).qpos0)
        if self._upright:
            physics = self.set_pose(physics, *map(np.array, self._upright))
        turn = rotations.from_vector(jnp.array([0, 0, yaw], float))
        physics = self.shift_pose(physics, jnp.asarray(position, float), turn)
        return self.set_velocity(physics, np.zeros(3), np.zeros(3))

    def to_egocentric(self, physics: Physics, vector: ArrayLike) -> jax.Array:
        """Turns world vectors, (..., 3), into the torso's frame. It does not shift them."""
        return jnp.asarray(vector) @ physics.bind(self.torso).xmat.reshape(3, 3)

    def velocity(self, physics: Physics) -> jax.Array:
        """Of its centre of mass, in the world."""
        return physics.bind(self._speedometer).sensordata

    def uprightness(self, physics: Physics) -> jax.Array:
        """From 1 when the torso's z axis points up, to -1 when it points down."""
        return physics.bind(self.torso).xmat[8]

    def aliveness(self, physics: Physics) -> jax.Array:
        """From 0 when all is well down to -1. Foraging ends when it is low."""
        return jnp.zeros(())

    def fell(self, physics: Physics, arena: Arena) -> jax.Array:
        """Whether anything but its feet touches the ground."""
        return physics.touching([x for x in self.geoms if x not in self.feet], arena.ground_geoms)

    def _bodies(self, names: Sequence[str]) -> list[mujoco.MjsBody]:
        return [self.model.find("body", x) for x in ([names] if isinstance(names, str) else names)]

    def _sense(self, **functions: Callable[[Physics], jax.Array]) -> None:
        """Adds observables. They are kept in alphabetical order, as dm_control's walkers' are."""
        added = {name: Observable(x) for name, x in functions.items()}
        self.observables = dict(sorted((self.observables | added).items()))

    def _offer(self, **functions: Callable[[Physics], jax.Array]) -> None:
        """Adds observables that are disabled."""
        self._sense(**functions)
        for name in functions:
            self.observables[name].enabled = False

    def _readings(self, kind: str) -> Callable[[Physics], jax.Array]:
        wanted = getattr(mujoco.mjtSensor, f"mjSENS_{kind.upper()}")
        sensors = [x for x in self.model.find_all("sensor") if x.type == wanted]
        return lambda physics: physics.bind(sensors).sensordata

    def _places(self, physics: Physics, bodies: list[mujoco.MjsBody]) -> jax.Array:
        offsets = physics.bind(bodies).xpos - physics.bind(self.torso).xpos
        return self.to_egocentric(physics, offsets).ravel()


def keep_upright_pose(walker: Walker) -> None:
    """Lets it stand as it does now, wherever its root body is later moved to in the model."""
    body = walker.root_body
    walker._upright = walker._upright or (body.pos.tolist(), body.quat.tolist())  # noqa: SLF001
