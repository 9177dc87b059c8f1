"""Finds an OpenGL that works here, on first use."""

import contextlib
import functools
import importlib
import os
import subprocess
import sys
from typing import Protocol

from mjxctrl.errors import RenderingError

_HELP = (
    "On Debian or Ubuntu, install libegl1 and set MUJOCO_GL=egl to render on a GPU, or install "
    "libosmesa6 and set MUJOCO_GL=osmesa to render on the CPU."
)
_EGL_PROBE = "from mujoco.egl import GLContext; GLContext(1, 1).make_current()"


class Context(Protocol):
    def as_current(self) -> contextlib.AbstractContextManager[object]: ...

    def free(self) -> None: ...


def new_context() -> Context:
    """A context for offscreen rendering, as `MUJOCO_GL` asks or, if that is unset, as there is."""
    platform = _platform()
    if platform not in ("egl", "osmesa", "glfw", "cgl"):
        raise RenderingError(f"Cannot render with MUJOCO_GL={platform}. {_HELP}")
    try:
        context = importlib.import_module(f"mujoco.{platform}").GLContext(1, 1)
        with context.as_current():  # And no longer, since another thread may be the one to draw.
            pass
    except Exception as error:  # PyOpenGL reports a missing library as almost anything.
        raise RenderingError(
            f"Cannot render: OpenGL ({platform}) did not start. {_HELP}"
        ) from error
    return context


@functools.cache
def _platform() -> str:
    asked = os.environ.get("MUJOCO_GL", "").strip().lower()
    if asked in ("glx", "wgl"):
        return "glfw"
    if asked not in ("", "1", "on", "true", "enable", "enabled"):
        return asked
    if sys.platform != "linux":
        return "cgl" if sys.platform == "darwin" else "glfw"
    if os.environ.get("PYOPENGL_PLATFORM") in ("egl", "osmesa"):
        return os.environ["PYOPENGL_PLATFORM"]
    if has_display():
        return "glfw"
    # A process can try only one platform, so another process tries EGL.
    probe = subprocess.run([sys.executable, "-c", _EGL_PROBE], capture_output=True)
    return "osmesa" if probe.returncode else "egl"


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY"))
