"""Colours."""

import jax
import jax.numpy as jnp
import numpy as np

from mjxctrl.variations.base import Context, Parameter, Variation, draw_from, frozen


@frozen
class Rgb(Variation):
    """An `rgba` colour. Each parameter is from 0 to 1, as in `Hsv` and `Gray`."""

    red: Parameter
    green: Parameter
    blue: Parameter
    alpha: Parameter = 1.0

    def _draw(self, key: jax.Array, context: Context) -> jax.Array:
        return draw_from([self.red, self.green, self.blue, self.alpha], key, context)


@frozen
class Hsv(Variation):
    hue: Parameter
    saturation: Parameter
    value: Parameter
    alpha: Parameter = 1.0

    def _draw(self, key: jax.Array, context: Context) -> jax.Array:
        hsva = draw_from([self.hue, self.saturation, self.value, self.alpha], key, context)
        hue, saturation, value, alpha = jnp.split(hsva, 4, -1)
        sector = (jnp.array([5, 3, 1]) + 6 * hue) % 6
        rgb = value * (1 - saturation * jnp.clip(jnp.minimum(sector, 4 - sector), 0, 1))
        return jnp.concatenate([rgb, alpha], -1)


@frozen
class Gray(Variation):
    level: Parameter
    alpha: Parameter = 1.0

    def _draw(self, key: jax.Array, context: Context) -> jax.Array:
        return draw_from([self.level, self.alpha], key, context)[..., np.array([0, 0, 0, 1])]
