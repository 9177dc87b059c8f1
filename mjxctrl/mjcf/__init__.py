"""Builds one MuJoCo model out of several. The elements are MuJoCo's own `MjSpec` handles."""

from mjxctrl.mjcf.debugging import debug
from mjxctrl.mjcf.loading import from_path, from_string
from mjxctrl.mjcf.model import Model

__all__ = ["Model", "debug", "from_path", "from_string"]
