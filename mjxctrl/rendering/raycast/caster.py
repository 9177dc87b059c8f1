"""The ray caster as a pure function of one environment, with bounded memory under vmap."""

from collections.abc import Collection

import jax
import jax.numpy as jnp
import mujoco

from mjxctrl.physics.fields import Fields
from mjxctrl.physics.physics import Physics, overrides_of
from mjxctrl.physics.transforms.lowering import Deferred
from mjxctrl.physics.transforms.tuning import tuning
from mjxctrl.rendering.images import Request
from mjxctrl.rendering.raycast import snapshot, textures, viewpoints
from mjxctrl.rendering.raycast.rasterizer import Rasterizer
from mjxctrl.rendering.raycast.shapes import Shapes
from mjxctrl.rendering.raycast.view import View


class RayCaster:
    """Draws MuJoCo's default groups of geoms and sites, without the `hidden` groups of geoms."""

    def __init__(
        self,
        model: mujoco.MjModel,
        request: Request,
        hidden: Collection[int] = (),
        is_faithful: bool = False,
    ):
        viewpoints.check_camera(model, request.camera)
        self._request = request
        self._shapes = Shapes(model, max(request.height, request.width), hidden, is_faithful)

    def __call__(self, physics: Physics) -> Fields:
        fields = {name: getattr(physics.data, name) for name in snapshot.POSES}
        fields |= {x: y for x, y in overrides_of(physics).items() if x.startswith(snapshot.VISUAL)}
        fields = self._request.without_derivative(jax.tree.map(jnp.float32, fields))
        return Deferred(self._draw_batch, self._request.shapes())(fields)

    def _draw_batch(self, fields: Fields) -> Fields:
        rays = self._request.height * self._request.width * (4 if self._request.antialias else 1)
        at_once = tuning().rays // rays or None
        with jax.enable_x64(False), jax.default_matmul_precision("highest"):
            return jax.lax.map(self._draw, fields, batch_size=at_once)

    def _draw(self, fields: Fields) -> Fields:
        ask, m = self._request, self._shapes.snapshot(fields)
        eye = viewpoints.camera(m, ask.camera)

        def rasterizer(rays: int) -> Rasterizer:
            view = View(self._shapes, m, eye, rays * ask.height, rays * ask.width)
            return Rasterizer(view, m, rays)

        frame = rasterizer(rays=1).render(not ask.antialias, ask.segmentation, ask.shadows)
        if ask.antialias:
            fine = jnp.asarray(rasterizer(rays=2).render(True, False, ask.shadows).colour)
            samples = (textures.channels(fine[i::2, j::2]) for i in (0, 1) for j in (0, 1))
            pixels = sum(samples, jnp.uint32(2)) // 4
        else:
            pixels = textures.channels(jnp.asarray(frame.colour))
        images = {"pixels": pixels.astype(jnp.uint8), "depth": frame.depth}
        if ask.segmentation:
            images["segmentation"] = self._shapes.segmentation(jnp.asarray(frame.shape))
        return {name: images[name] for name in ask.shapes()}
