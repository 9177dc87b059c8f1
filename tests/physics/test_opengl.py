import pytest

from tests.support import quick_only
from tests.test_package import python

RENDER = """
import jax, mjxctrl
env = mjxctrl.load("pendulum/swingup", backend="mujoco")
state, _ = env.step(env.reset(jax.random.key(0))[0], [0.0])
try:
    print(env.render(state).std() > 0)
except RuntimeError as error:
    print(error)
"""


@pytest.mark.parametrize("platform", quick_only(["", "egl"], [""]))
def test_headless_rendering(platform):
    assert (
        python("-c", RENDER, MUJOCO_GL=platform, PYOPENGL_PLATFORM="", DISPLAY="").stdout
        == "True\n"
    )


@pytest.mark.parametrize("platform", quick_only(["", "osmesa", "egl", "disable"], [""]))
def test_without_opengl_all_else_runs_and_the_error_names_the_fix(platform, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("""
import ctypes
load = ctypes.CDLL.__init__
def without_opengl(self, name, *args, **kwargs):
    if any(library in str(name) for library in ("OSMesa", "EGL", "libGL", "OpenGL")):
        raise OSError(name)
    load(self, name, *args, **kwargs)
ctypes.CDLL.__init__ = without_opengl
""")
    hidden = {"PYTHONPATH": str(tmp_path), "PYOPENGL_PLATFORM": "", "DISPLAY": ""}
    message = python("-c", RENDER, MUJOCO_GL=platform, **hidden).stdout
    assert "libosmesa6" in message
    assert "MUJOCO_GL" in message


def test_no_context_stays_current_on_the_thread_that_made_it():
    """A callback draws on another thread, and a context current on two crashes when it is freed."""
    script = """
from mjxctrl.rendering import opengl
context = opengl.new_context()
from OpenGL import osmesa
assert not osmesa.OSMesaGetCurrentContext()
"""
    python("-c", script, MUJOCO_GL="osmesa")
