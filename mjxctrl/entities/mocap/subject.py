"""A walker as the subject of motion capture: what a clip records of it, and how one poses it."""

import functools
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.composer.entity import Entity, all_joints, free_joint
from mjxctrl.entities.mocap.clip import Clip, Motion, check_finite, check_size, refusal
from mjxctrl.entities.walkers.walker import Walker
from mjxctrl.errors import UsageError
from mjxctrl.mjcf.model import layout_of
from mjxctrl.physics.backends import make_backend
from mjxctrl.physics.fields import Array
from mjxctrl.physics.physics import Physics, at_rest
from mjxctrl.physics.transforms.meshes import as_constant

QPOS = "position", "quaternion", "joints"
QVEL = "velocity", "angular_velocity", "joints_velocity"

_MOST_MISFIT = 0.02  # Metres, in the mean coordinate of a body, from where a clip's joints put it.
_FRAMES_AT_ONCE = 64
_CMU_BODIES, _FACE = 30, 16  # Those that are tracked, and where a face comes among them.


class Subject:
    """`walker` has entered `arena`. Each feature is one vector, as in a clip's row."""

    def __init__(self, walker: Walker, arena: Entity):
        if not free_joint(walker.root_body):
            raise UsageError(
                f"A walker that tracks clips needs a free joint, and {type(walker).__name__} has "
                f"none. Choose another walker."
            )
        self.walker, self._joints = walker, all_joints(walker)
        backend = make_backend("mujoco", arena.model.compile())
        backend.index.layout = layout_of(arena.model)
        self._backend, self._of_group = backend, jax.jit(jax.vmap(self._of_state))

    def features(self, physics: Physics) -> dict[str, jax.Array]:
        walker, feet = self.walker, self.walker.observables["end_effectors_pos"]
        joints, bodies = physics.bind(self._joints), physics.bind(walker.tracked_bodies)
        features = {
            **dict(zip(QPOS, jnp.split(joints.qpos, [3, 7]), strict=True)),
            **dict(zip(QVEL, jnp.split(joints.qvel, [3, 6]), strict=True)),
            "center_of_mass": physics.bind(walker.root_body).subtree_com,
            "end_effectors": feet.function(physics),
            "appendages": walker.observables.get("appendages_pos", feet).function(physics),
            "body_positions": bodies.xpos,
            "body_quaternions": bodies.xquat,
        }
        return {name: jnp.ravel(x) for name, x in features.items()}

    def pose(self, physics: Physics, frame: Callable[[str], Array]) -> Physics:
        """Sets the positions and velocities of one frame."""
        qpos, qvel = (jnp.concatenate([frame(x) for x in names]) for names in (QPOS, QVEL))
        return physics.bind(self._joints).set(qpos=qpos, qvel=qvel)

    @functools.cached_property
    def observed_order(self) -> np.ndarray:
        """Where the numbers of the walker's `observed_joints` are in the feature "joints"."""

        def find() -> np.ndarray:
            joints = at_rest(self._backend).bind(self.walker.joints)
            numbered = joints.set(qpos=np.arange(len(joints.qpos)))
            return np.array(numbered.bind(self.walker.observed_joints).qpos, np.int32)

        return as_constant(find)

    def record(self, name: str, motion: Motion, numbers_so_far: int = 0) -> Clip:
        """The clip of a motion, with its other features worked out from the model."""
        qpos, qvel, time = (np.asarray(x, float) for x in motion)
        nq, nv = (sum(self._widths[x] for x in names) for names in (QPOS, QVEL))
        frames = len(np.atleast_1d(time))
        if (qpos.shape, qvel.shape, time.ndim) != ((frames, nq), (frames - 1, nv), 1) or frames < 2:
            raise refusal(
                name,
                f"has qpos of shape {qpos.shape}, qvel of {qvel.shape} and time of {time.shape}. "
                f"This walker needs (n, {nq}), (n - 1, {nv}) and (n,), for n of 2 or more.",
            )
        check_size(name, numbers_so_far + frames * sum(self._widths.values()))
        check_finite(name, {"qpos": qpos, "qvel": qvel, "time": time})
        timestep = round((time[-1] - time[0]) / (frames - 1), 9)
        if not (timestep > 0 and np.allclose(np.diff(time), timestep, 1e-3, 0)):
            raise refusal(name, "has times that do not rise evenly. Resample it.")
        return Clip(name, timestep, self._features_of(qpos, np.vstack([qvel, qvel[-1]])))

    def lowest_points(self, qpos: np.ndarray) -> np.ndarray:
        """For each row, the height of the lowest point of a walker made of capsules and spheres."""
        model, index = self._backend.mj_model, self._backend.index
        geoms, data = list(index.ids("geom", self.walker.geoms)), mujoco.MjData(model)
        own, (radii, half_lengths, _) = index.select(self._joints), model.geom_size[geoms].T
        heights = np.zeros(len(qpos))
        for i, row in enumerate(qpos):
            data.qpos[own.rows("qpos")] = row
            mujoco.mj_kinematics(model, data)
            reach = radii + half_lengths * np.abs(data.geom_xmat[geoms, 8])
            heights[i] = np.min(data.geom_xpos[geoms, 2] - reach)
        return heights

    def fitted(self, clip: Clip) -> Clip:
        """The clip, once it is seen to be of this walker."""
        features = _without_face(clip.features, self._widths["body_positions"] // 3)
        props = {"prop_positions": 3 * len(clip.props), "prop_quaternions": 4 * len(clip.props)}
        advice = "It is for another walker: load that one, or for a CMU clip set walker_version."
        for key, values in features.items():
            if values.shape[1] != (width := (self._widths | props)[key]):
                raise refusal(
                    clip.name,
                    f"has {values.shape[1]} numbers a frame in {key}, where this walker has "
                    f"{width}. {advice}",
                )
        qpos, qvel = (np.hstack([features[x][:1] for x in names]) for names in (QPOS, QVEL))
        posed = self._features_of(qpos, qvel)["body_positions"][0]
        if (misfit := np.abs(posed - features["body_positions"][0]).mean()) > _MOST_MISFIT:
            raise refusal(
                clip.name, f"has bodies {misfit:.2g} m from where this walker's would be. {advice}"
            )
        return clip._replace(features=features)

    @functools.cached_property
    def _widths(self) -> dict[str, int]:
        shapes = jax.eval_shape(lambda: self.features(at_rest(self._backend)))
        return {name: x.size for name, x in shapes.items()}

    def _features_of(self, qpos: np.ndarray, qvel: np.ndarray) -> dict[str, np.ndarray]:
        """Of each row, in float64."""

        @jax.enable_x64()
        def compute() -> dict[str, np.ndarray]:
            groups = np.arange(0, len(qpos), _FRAMES_AT_ONCE)[:, None] + np.arange(_FRAMES_AT_ONCE)
            found = [self._of_group(qpos[x], qvel[x]) for x in np.minimum(groups, len(qpos) - 1)]
            return jax.tree.map(lambda *xs: np.concatenate(xs)[: len(qpos)], *found)

        return as_constant(compute)

    def _of_state(self, qpos: jax.Array, qvel: jax.Array) -> dict[str, jax.Array]:
        physics = at_rest(self._backend).bind(self._joints).set(qpos=qpos, qvel=qvel)
        return self.features(physics.kinematics())


def _without_face(features: Mapping[str, np.ndarray], bodies: int) -> Mapping[str, np.ndarray]:
    """dm_control's clips of 2019 record a face, which is fixed to the head. Its walker has none."""
    widths = {"body_positions": 3, "body_quaternions": 4}
    if bodies != _CMU_BODIES or any(
        features[x].shape[1] != n * (bodies + 1) for x, n in widths.items()
    ):
        return features
    return dict(features) | {
        x: np.delete(features[x], slice(n * _FACE, n * (_FACE + 1)), 1) for x, n in widths.items()
    }
