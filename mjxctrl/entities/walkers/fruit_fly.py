"""The fruit fly of Vaxenburg et al., which NOTICE credits."""

import math
from collections.abc import Iterable

import mujoco
import numpy as np

from mjxctrl import rotations
from mjxctrl.composer.entity import Entity
from mjxctrl.composer.observation import pixels
from mjxctrl.entities import assets, parts
from mjxctrl.entities.walkers.walker import Walker
from mjxctrl.errors import check_positive, check_switches
from mjxctrl.mjcf.elements import Element

_PARTS = {  # Words in the names of each part's elements, in the order of the action.
    "adhesion": ("adhere",),
    "head": ("head",),
    "mouth": ("rostrum", "haustellum", "labrum"),
    "antennae": ("antenna",),
    "wings": ("wing",),
    "abdomen": ("abdomen",),
    "legs": ("T1", "T2", "T3"),
}
_CLAWS = [f"claw_{pair}_{side}" for pair in _PARTS["legs"] for side in ("left", "right")]
_WINGS = {"wing_left": (0, 0, 0, 1), "wing_right": (0, -1, 0, 0)}  # In a level stroke plane.
_FILTER = mujoco.mjtDyn.mjDYN_FILTER
_THORAX_HEIGHT = 0.1278
_EYE_SIDE, _EYE_FOVY = 32, 150
_AVERAGED = "accelerometer", "force", "gyro", "touch", "velocimeter"
_SUBSTEPS_AVERAGED = 20  # A control step of 2 ms.


class FruitFly(Walker):
    """A fly in centimetres and grams, for a physics timestep of 1e-4. It needs the `assets` extra.

    Its model sets the scene's gravity and air to match. The action is for its adhesion, head,
    mouth, antennae, wings, abdomen and legs, in that order.

    Args:
      legs: If not, they are folded and have no joints.
      wings: If not, they have no actuators.
      mouth: If not, it has no actuators.
      antennae: If not, they have no actuators.
      joint_filter: The time constant of the joints' targets, in seconds. 0 is no filter.
      body_pitch: How far its body points up when it hovers, in degrees.
      stroke_plane: How far the plane in which its wings beat is then from level, in degrees.
      camera: Observes the images of both eyes, 32 by 32.
    """

    def __init__(
        self,
        *,
        legs: bool = True,
        wings: bool = False,
        mouth: bool = False,
        antennae: bool = False,
        joint_filter: float = 0.01,
        body_pitch: float = 47.5,
        stroke_plane: float = 0.0,
        camera: bool = False,
    ):
        used = {"legs": legs, "wings": wings, "mouth": mouth, "antennae": antennae}
        check_switches(**used, camera=camera)
        check_positive(**{"joint_filter": joint_filter} if joint_filter != 0 else {})
        spec = assets.read_model("locomotion/walkers/assets/fruitfly_v2/fruitfly.xml")
        spec.njmax, spec.nconmax, spec.memory = -1, -1, 2**26
        spec.delete(spec.joint("free"))
        unused = [part for part, is_used in used.items() if not is_used]
        for actuator in _of(spec.actuators, *unused):
            spec.delete(actuator)
        for actuator in spec.actuators:
            if joint_filter and not _of([actuator], "adhesion"):
                parts.set_defaults(actuator, dyntype=_FILTER, dynprm=joint_filter)
        if not legs:
            _fold_legs(spec)
        if wings:
            _set_stroke_plane(spec, math.radians(body_pitch), math.radians(stroke_plane))
        spec.camera("eye_left").fovy = spec.camera("eye_right").fovy = _EYE_FOVY

        super().__init__(spec, "thorax", feet=())
        find, by_part = self.model.find, (_of(self.actuators, x) for x in _PARTS)
        self.feet = [find("geom", f"tarsal_{x}_collision") for x in _CLAWS]
        self.end_effectors = [find("site", x) for x in _CLAWS]
        self.tracked_bodies = self._bodies(["thorax", "abdomen", "head", *_CLAWS])
        self.actuators = list({x.name: x for part in by_part for x in part}.values())
        self.observed_joints = [x for x in self.joints if not _of([x], *unused)]
        self._upright = (0, 0, _THORAX_HEIGHT), rotations.IDENTITY
        self._add_senses(camera)

    def enter(self, arena: Entity, name: str | None = None) -> None:
        self.model.option.noslip_iterations = arena.model.option.noslip_iterations
        super().enter(arena, name)

    def _add_senses(self, has_eyes: bool) -> None:
        find, actuators = self.model.find, self.model.find_all("actuator")
        filtered = [x for x in actuators if x.dyntype == _FILTER]
        head, abdomen = self._bodies(["head", "abdomen"])
        appendages, hover = (
            [*self.end_effectors, find("site", "head")],
            find("site", "hover_up_dir"),
        )
        self._sense(actuator_activation=lambda physics: physics.bind(filtered).act)
        self._offer(
            abdomen_height=lambda physics: physics.bind(abdomen).xpos[2],
            appendages_pos=lambda physics: self._places(physics, appendages),
            thorax_height=lambda physics: physics.bind(self.torso).xpos[2],
            world_zaxis_abdomen=lambda physics: physics.bind(abdomen).xmat[6:],
            world_zaxis_head=lambda physics: physics.bind(head).xmat[6:],
            world_zaxis_hover=lambda physics: physics.bind(hover).xmat[6:],
            **{kind: self._readings(kind) for kind in _AVERAGED},
        )
        for name in ("body_height", "end_effectors_pos", "world_zaxis"):
            self.observables[name].enabled = False
        for observable in (self.observables[x] for x in _AVERAGED):
            observable.buffer_size, observable.aggregator = _SUBSTEPS_AVERAGED, "mean"
        for side in ("left", "right") if has_eyes else ():
            self._sense(**{f"{side}_eye": pixels.view(find("camera", f"eye_{side}"), _EYE_SIDE)})


def _of(elements: Iterable[Element], *names_of_parts: str) -> list[Element]:
    words = [word for part in names_of_parts for word in _PARTS[part]]
    return [x for x in elements if any(word in x.name for word in words)]


def _fold_legs(spec: mujoco.MjSpec) -> None:
    """Fixes each segment where its joints' springs would hold it."""
    for body in _of(spec.bodies, "legs"):
        body.quat = _product(body.quat, *(_turn(x.axis, x.springref) for x in body.joints))
    for element in _of([*spec.tendons, *spec.joints], "legs"):
        spec.delete(element)


def _set_stroke_plane(spec: mujoco.MjSpec, body_pitch: float, stroke_plane: float) -> None:
    """Turns the axes of the wings' joints, and leaves the wings where they are."""
    up = spec.site("hover_up_dir")
    up.quat = _product(_turn(parts.Y, body_pitch - 2 * math.acos(up.quat[0])), up.quat)
    for name, level in _WINGS.items():
        wing, quat = spec.body(name), _product(_turn(parts.Y, -stroke_plane), level, _undo(up.quat))
        for geom in wing.geoms:
            geom.quat = _product(_undo(quat), wing.quat, geom.quat)
            for turn in (wing.quat, _undo(quat)):
                mujoco.mju_rotVecQuat(geom.pos, geom.pos.copy(), turn)
        wing.quat = quat


def _turn(axis: Iterable[float], angle: float) -> np.ndarray:
    return np.array([math.cos(angle / 2), *(math.sin(angle / 2) * x for x in axis)])


def _undo(quat: np.ndarray) -> np.ndarray:
    return quat * (1, -1, -1, -1)


def _product(*quats: Iterable[float]) -> np.ndarray:
    product = np.array(rotations.IDENTITY)
    for quat in quats:
        mujoco.mju_mulQuat(product, product.copy(), np.array(quat, float))
    return product
