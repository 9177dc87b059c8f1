"""Imports MuJoCo and MJX quietly, and even where OpenGL is broken."""

import contextlib
import io
import os
from unittest import mock

try:
    import mujoco
except (AttributeError, OSError):  # MUJOCO_GL names a library that is not installed.
    with mock.patch.dict(os.environ, MUJOCO_GL="disable"):
        import mujoco

with contextlib.redirect_stdout(io.StringIO()):
    import mujoco.mjx  # noqa: F401  It prints two lines if Warp is not installed.
