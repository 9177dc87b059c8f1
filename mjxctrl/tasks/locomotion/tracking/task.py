"""Follow motion capture clips."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from mjxctrl import rotations
from mjxctrl.composer.observation.observable import Observable
from mjxctrl.composer.task import FollowsRecording
from mjxctrl.entities.mocap import sources
from mjxctrl.entities.mocap.clip import Clip
from mjxctrl.entities.mocap.subject import QPOS, Subject
from mjxctrl.errors import UsageError, check_count, check_positive, check_switches, unknown
from mjxctrl.physics.fields import Array
from mjxctrl.physics.physics import Physics
from mjxctrl.tasks.locomotion.base import Locomotion
from mjxctrl.tasks.locomotion.tracking import ghost, rewards
from mjxctrl.tasks.locomotion.tracking.props import Props
from mjxctrl.tasks.locomotion.tracking.reference import Reference

_PLACE = "clip", "frame"  # What is remembered of where in the clips an episode is.
_MOST_STEPS = 10**6
_MOST_REF_STEPS = 1000


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Tracking(Locomotion, FollowsRecording):
    """Each episode starts at a frame of a clip, and each control step is the clip's next frame.

    An episode ends with discount 0 when the walker strays, and with discount 1 at the clip's end.

    Attributes:
      clips: An HDF5 file, an .amc file or a folder of those, a list of such paths, or a dict of
        `mocap.Motion` by name.
      clip_ids: The names of the clips to track. The default is all.
      weights: For each clip, how likely each of its frames is as a start.
      start_steps: For each clip, the first frame to use.
      end_steps: For each clip, the last frame to use.
      ref_steps: How many frames ahead the walker sees the reference.
      min_steps: A start leaves at least so many steps of its clip.
      reward_type: "comic", "multi_term_pose_reward" or "termination_reward".
      termination_error_threshold: The pose error at which the walker has strayed. That error is
        the mean of two mean differences: of its joints' angles, and of its bodies' coordinates.
      prop_termination_error_threshold: The same for the props' mean distance, in metres.
      body_error_multiplier: Weighs the bodies' part of the pose error.
      always_init_at_clip_start: Every episode starts at a clip's first frame.
      props: Simulates the objects that the clips record.
      ghost_offset: Images show the reference as a grey walker, moved by this. None leaves it out.
    """

    clips: sources.Source
    clip_ids: Sequence[str] | None = None
    weights: Sequence[float] | None = None
    start_steps: Sequence[int] | None = None
    end_steps: Sequence[int] | None = None
    ref_steps: Sequence[int] = (1, 2, 3, 4, 5)
    min_steps: int = 10
    reward_type: str = "comic"
    termination_error_threshold: float = 0.3
    prop_termination_error_threshold: float = 0.1
    body_error_multiplier: float = 1.0
    always_init_at_clip_start: bool = False
    props: bool = False
    ghost_offset: Sequence[float] | None = (0, 1, 0)

    def __post_init__(self) -> None:
        self._check()
        super().__post_init__()
        _ = self._reference, self._props  # Reads the clips, and attaches their props.
        self._add_observables()

    @property
    def clip_names(self) -> tuple[str, ...]:
        """In the order that the observation "clip_id" counts in."""
        return tuple(x.name for x in self._clips)

    @property
    def clip_lengths(self) -> tuple[int, ...]:
        """In frames."""
        return tuple(self._reference.frames.tolist())

    @property
    def frame_seconds(self) -> float:
        """From one frame to the next, which is the control timestep."""
        return round(self._clips[0].timestep, 7)

    def initialize(self, physics: Physics, key: jax.Array) -> Physics:
        return self.start_at(physics, *self._reference.draw(key))

    def start_at(self, physics: Physics, clip: ArrayLike, frame: ArrayLike) -> Physics:
        """Puts the walker and the props as they are in this frame, and tracks on from there."""
        clip, frame = (jnp.asarray(x, jnp.int32) for x in (clip, frame))
        physics = self.remember(physics, clip=clip, frame=frame)
        physics = self._pose(self._props.resize(physics, clip), self._now(physics))
        pose = jnp.concatenate([self._subject.features(physics)[x] for x in QPOS])
        return self.remember(physics, pose=pose, velocity=jnp.zeros(len(pose) - 1))

    def before_step(self, physics: Physics, key: jax.Array) -> Physics:
        own = self._subject.features(physics)
        return self.remember(physics, pose=jnp.concatenate([own[x] for x in QPOS]))

    def after_step(self, physics: Physics, key: jax.Array) -> Physics:
        """Keeps the mean velocity of the step, with the root's in its frame as the step began."""
        position, quaternion, joints = jnp.split(self.recall(physics, "pose"), [3, 7])
        own = self._subject.features(physics)
        changes = [
            rotations.rotate(rotations.inverse(quaternion), own["position"] - position),
            rotations.to_vector(rotations.between(quaternion, own["quaternion"])),
            own["joints"] - joints,
        ]
        velocity = jnp.concatenate(changes) / self.frame_seconds
        return self.remember(physics, frame=self.recall(physics, "frame") + 1, velocity=velocity)

    def reward(self, physics: Physics) -> jax.Array:
        return jnp.array(list(self._terms(physics).values())).sum()

    def terminated(self, physics: Physics) -> jax.Array:
        has_strayed = self._error(physics) > self.termination_error_threshold
        if not self._props.entities:
            return has_strayed
        wanted = self._now(physics)("prop_positions").reshape(-1, 3)
        distance = rotations.norm(wanted - self._props.positions(physics)).mean()
        return has_strayed | (distance > self.prop_termination_error_threshold)

    def truncated(self, physics: Physics) -> jax.Array:
        return self.recall(physics, "frame") + max(self.ref_steps) >= self._last_frame(physics)

    def metrics(self, physics: Physics) -> dict[str, jax.Array]:
        place = {x: self.recall(physics, x) for x in _PLACE}
        terms = {f"reward_{name}": x for name, x in self._terms(physics).items()}
        return place | {"termination_error": self._error(physics)} | terms

    def add_ghost(self, physics: Physics, model: mujoco.MjModel, scene: mujoco.MjvScene) -> None:
        if self.ghost_offset is not None:
            frame = self._reference.on_host(*(int(self.recall(physics, x)) for x in _PLACE))
            qpos = np.asarray(self._pose(physics, frame.__getitem__).data.qpos)
            geoms = [x for entity in (self.walker, *self._props.entities) for x in entity.geoms]
            ghost.add_ghost(scene, model, qpos, physics.ids("geom", geoms), self.ghost_offset)

    def _pose(self, physics: Physics, frame: Callable[[str], Array]) -> Physics:
        physics = self._subject.pose(physics, frame)
        if not self._props.entities:
            return physics
        return self._props.place(physics, frame("prop_positions"), frame("prop_quaternions"))

    def _now(self, physics: Physics, ahead: ArrayLike = 0) -> rewards.Features:
        clip, frame = (self.recall(physics, x) for x in _PLACE)
        return lambda feature: self._reference.look_up(feature, clip, frame + ahead)

    def _last_frame(self, physics: Physics) -> jax.Array:
        return jnp.asarray(self._reference.frames)[self.recall(physics, "clip")] - 1

    def _error(self, physics: Physics) -> jax.Array:
        own = self._subject.features(physics).__getitem__
        return rewards.pose_error(own, self._now(physics), self.body_error_multiplier)

    def _terms(self, physics: Physics) -> dict[str, jax.Array]:
        own, weights = self._subject.features(physics), rewards.REWARDS[self.reward_type]
        error = self._error(physics) / self.termination_error_threshold
        return rewards.terms(weights, own.__getitem__, self._now(physics), error)

    def _add_observables(self) -> None:
        order, walker = self._subject.observed_order, self.walker

        def ahead(physics: Physics, feature: str, width: int) -> jax.Array:
            """(ref_steps, joints or bodies, width)."""
            coming = self._now(physics, np.sort(self.ref_steps))(feature)
            return coming.reshape(len(coming), -1, width)

        def offsets(physics: Physics, feature: str, width: int = 3) -> jax.Array:
            own = self._subject.features(physics)[feature].reshape(-1, width)
            return ahead(physics, feature, width) - own

        def local_offsets(physics: Physics, feature: str) -> jax.Array:
            return walker.to_local(physics, offsets(physics, feature))

        def turns(physics: Physics, feature: str) -> jax.Array:
            own = self._subject.features(physics)[feature].reshape(-1, 4)
            return rotations.between(own, ahead(physics, feature, 4))

        def of_props(physics: Physics, feature: str) -> jax.Array:
            return ahead(physics, feature, 1) if self._props.entities else jnp.zeros(0)

        walker.observables |= _flattened(
            reference_rel_joints=lambda x: offsets(x, "joints", 1)[:, order],
            reference_rel_bodies_pos_global=lambda x: offsets(x, "body_positions"),
            reference_rel_bodies_quats=lambda x: turns(x, "body_quaternions"),
            reference_rel_bodies_pos_local=lambda x: local_offsets(x, "body_positions"),
            reference_ego_bodies_quats=lambda x: rotations.between(
                ahead(x, "quaternion", 4), ahead(x, "body_quaternions", 4)
            ),
            reference_rel_root_quat=lambda x: turns(x, "quaternion"),
            reference_rel_root_pos_local=lambda x: local_offsets(x, "position"),
            reference_appendages_pos=lambda x: ahead(x, "appendages", 3),
            clip_id=lambda x: self.recall(x, "clip").astype(int),
            velocimeter_control=lambda x: self.recall(x, "velocity")[:3],
            gyro_control=lambda x: self.recall(x, "velocity")[3:6],
            joints_vel_control=lambda x: self.recall(x, "velocity")[6 + order],
            time_in_clip=lambda x: self.recall(x, "frame").astype(float) / self._last_frame(x),
        )  # fmt: skip
        self.arena.observables |= _flattened(
            reference_props_pos_global=lambda x: of_props(x, "prop_positions"),
            reference_props_quat_global=lambda x: of_props(x, "prop_quaternions"),
        )

    @functools.cached_property
    def _subject(self) -> Subject:
        return Subject(self.walker, self.arena)

    @functools.cached_property
    def _clips(self) -> list[Clip]:
        return sources.load(self.clips, self.clip_ids, self._subject, self.props)

    @functools.cached_property
    def _reference(self) -> Reference:
        return Reference(
            self._clips, self.weights, self.start_steps, self.end_steps, max(self.ref_steps),
            self.min_steps, self.always_init_at_clip_start,
        )  # fmt: skip

    @functools.cached_property
    def _props(self) -> Props:
        return Props(self._clips, self.arena)

    def _check(self) -> None:
        if self.reward_type not in rewards.REWARDS:
            raise unknown("reward_type", self.reward_type, rewards.REWARDS)
        if np.ndim(self.ref_steps) != 1 or not 0 < len(self.ref_steps) <= _MOST_REF_STEPS:
            raise UsageError(
                f"ref_steps must be a list of 1 to {_MOST_REF_STEPS} steps, such as (1, 2); got "
                f"{self.ref_steps!r:.80}."
            )
        for step in self.ref_steps:
            check_count("Each of ref_steps", step, 0, _MOST_STEPS)
        check_count("min_steps", self.min_steps, 1, _MOST_STEPS)
        check_switches(props=self.props, always_init_at_clip_start=self.always_init_at_clip_start)
        for name in ("termination_error_threshold", "prop_termination_error_threshold"):
            if (threshold := getattr(self, name)) != np.inf:
                check_positive(**{name: threshold})
        if self.body_error_multiplier != 0:
            check_positive(body_error_multiplier=self.body_error_multiplier)
        if self.ghost_offset is not None and np.shape(self.ghost_offset) != (3,):
            raise UsageError(f"ghost_offset must be (x, y, z) or None; got {self.ghost_offset!r}.")


def _flattened(**functions: Callable[[Physics], jax.Array]) -> dict[str, Observable]:
    def flat(function: Callable[[Physics], jax.Array]) -> Observable:
        return Observable(lambda physics: function(physics).ravel())

    return {name: flat(x) for name, x in functions.items()}
