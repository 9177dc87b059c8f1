"""`Pixels`: a camera's image as an observation."""

import dataclasses
import functools
from collections.abc import Callable, Collection

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl.errors import check_count, check_switches, unknown
from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.fields import Fields
from mjxctrl.physics.physics import Physics, backend_of
from mjxctrl.physics.transforms.meshes import as_constant
from mjxctrl.rendering.images import HostRenderer, Request
from mjxctrl.rendering.raycast.caster import RayCaster
from mjxctrl.rendering.raycast.faithful import FaithfulCaster
from mjxctrl.rendering.renderer import camera_id

_RENDERERS: dict[str, Callable[..., Callable[[Physics], Fields]]] = {
    "jax": RayCaster,
    "faithful": FaithfulCaster,
    "mujoco": HostRenderer,
}
_LARGEST_SIDE = 1024


@dataclasses.dataclass(frozen=True)
class Pixels:
    """Adds the observation "pixels": RGB, (height, width, 3) uint8.

    Attributes:
      camera: A name or an index; -1 is the free camera.
      height: In pixels.
      width: In pixels.
      features: Keeps the task's own observations, before the images.
      depth: Adds "depth": metres along the camera's axis, (height, width) float32.
      segmentation: Adds "segmentation": each pixel's object id and `mjtObj` type, (height, width,
        2) int32, and -1 for the sky.
      shadows: Lets lights cast shadows.
      antialias: Averages four rays a pixel, which keeps thin shapes visible in small images.
      renderer: "jax" casts rays on the device. "faithful" does so too, more slowly, with all that
        MuJoCo draws. "mujoco" calls MuJoCo's OpenGL renderer on the host. The last two have shadows
        and antialiasing as the model says.
    """

    camera: int | str = 0
    height: int = 84
    width: int = 84
    _: dataclasses.KW_ONLY
    features: bool = False
    depth: bool = False
    segmentation: bool = False
    shadows: bool = False
    antialias: bool = False
    renderer: str = "jax"

    def __post_init__(self) -> None:
        check_count("height", self.height, 1, _LARGEST_SIDE)
        check_count("width", self.width, 1, _LARGEST_SIDE)
        if self.renderer not in _RENDERERS:
            raise unknown("renderer", self.renderer, _RENDERERS)
        switches = ("features", "depth", "segmentation", "shadows", "antialias")
        check_switches(**{name: getattr(self, name) for name in switches})


def image_keys(pixels: Pixels) -> tuple[str, ...]:
    return "pixels", *(name for name in ("depth", "segmentation") if getattr(pixels, name))


def make_camera(pixels: Pixels, model: mujoco.MjModel) -> Callable[[Physics], Fields]:
    """The function from one environment's physics to its images."""
    request = Request(*(getattr(pixels, name) for name in Request._fields))
    request = request._replace(camera=camera_id(model, pixels.camera))
    return _RENDERERS[pixels.renderer](model, request)


def view(
    camera: mujoco.MjsCamera, side: int, hidden: Collection[int] = ()
) -> Callable[[Physics], jax.Array]:
    """For an `Observable`: the camera's square image, without the `hidden` groups of geoms."""

    @functools.cache
    def caster(backend: Backend) -> RayCaster:
        (number,) = backend.index.ids("camera", camera)
        request = Request(number, side, side, False, False, False, False)
        return as_constant(lambda: RayCaster(backend.mj_model, request, hidden))

    return lambda physics: jnp.asarray(caster(backend_of(physics))(physics)["pixels"])
