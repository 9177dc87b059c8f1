"""An environment in MuJoCo's own viewer."""

import queue
import threading
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import dm_env
import mujoco
import numpy as np
from numpy.typing import ArrayLike

from mjxctrl import errors
from mjxctrl.adapters.mutable_physics import MutablePhysics
from mjxctrl.adapters.stateful import make_stateful
from mjxctrl.composer.environment import Environment
from mjxctrl.errors import PhysicsError, RenderingError
from mjxctrl.rendering.renderer import camera_id, show_reward
from mjxctrl.timestep import TimeStep

Step = TypeVar("Step", TimeStep, dm_env.TimeStep)

_PAUSE, _STEP, _RESET = 32, 262, 259  # GLFW's codes for space, right arrow and backspace.
_SPEED_KEYS = {ord("="): 2.0, ord("-"): 0.5}
_SLOWEST = 1 / 32  # Of real time, which is the fastest.
_HELP = (
    "Space\nRight\nBackspace\n- and =\nCtrl+drag",
    "pause\nstep\nreset\nslower and faster\npush a double-clicked body",
)


class Window:
    """The passive viewer on a model and data, paced to real time."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, camera: int):
        import glfw  # These load the window system's libraries, so not on import.
        from mujoco import viewer

        with warnings.catch_warnings(action="ignore"):
            if not glfw.init():  # The viewer would wait for ever.
                raise RenderingError(
                    "Cannot open a window: there is no display. Set DISPLAY, or make a video with "
                    "`mjxctrl rollout TASK --video out.mp4`."
                )
        self.model, self.data = model, data
        self.keys: queue.SimpleQueue[int] = queue.SimpleQueue()
        before = set(threading.enumerate())
        self.handle = viewer.launch_passive(
            model, data, key_callback=self.keys.put, show_left_ui=False, show_right_ui=False
        )
        self._threads = set(threading.enumerate()) - before
        if camera >= 0:
            self.handle.cam.type, self.handle.cam.fixedcamid = (
                mujoco.mjtCamera.mjCAMERA_FIXED,
                camera,
            )
        self._terrain, self._shown_at = model.hfield_data.copy(), time.perf_counter()

    def show(self, seconds: float) -> None:
        """Draws the data, takes in the mouse's forces, and waits out the rest of `seconds`."""
        self.handle.sync()
        if not np.array_equal(self._terrain, self.model.hfield_data):
            self._terrain = self.model.hfield_data.copy()
            for heightfield in range(self.model.nhfield):
                self.handle.update_hfield(heightfield)
        time.sleep(max(self._shown_at + seconds - time.perf_counter(), 0))
        self._shown_at = time.perf_counter()

    def close(self) -> None:
        self.handle.close()
        for thread in self._threads:  # Python's exit would pull OpenGL from under them.
            thread.join()


def view(
    env: Environment,
    policy: Callable[[Mapping[str, Any]], ArrayLike] | None = None,
    *,
    seed: int | None = None,
    camera: int | str | None = None,
) -> None:
    """Runs episodes in a window until it is closed. Without a policy, the actions are zero.

    Space pauses, the right arrow takes one step, and backspace starts a new episode. The minus key
    halves the speed, down to 1/32, and the equals key doubles it, up to real time. Double-click a
    body and drag with Ctrl held to push it. Escape frees the camera. Of several players, the first
    one's reward is shown.
    """
    stateful = make_stateful(env)
    stateful.seed(seed)
    still = np.zeros(env.action_spec().shape)

    def coloured(timestep: TimeStep) -> TimeStep:
        show_reward(stateful.physics.model, _reward(timestep))
        return timestep

    def step(before: TimeStep) -> TimeStep:
        return coloured(stateful.step(policy(before.observation) if policy else still).timestep)

    def reset() -> TimeStep:
        return coloured(stateful.reset().timestep)

    play(stateful.physics, env.control_timestep, reset, step, camera, add_ghost=stateful.add_ghost)


def play(
    physics: MutablePhysics,
    control_timestep: float,
    reset: Callable[[], Step],
    step: Callable[[Step], Step],
    camera: int | str | None,
    title: str | None = None,
    add_ghost: Callable[[mujoco.MjvScene], None] = lambda scene: None,
) -> None:
    """The viewer's loop, for any environment that keeps its state in this `physics`."""
    timestep, total, paused, has_failed = reset(), 0.0, False, False
    model, data, speed = physics.model, physics.data, 1.0
    texts: list[tuple[None, int, str, str]] = [(None, mujoco.mjtGridPos.mjGRID_BOTTOMLEFT, *_HELP)]
    if title:
        texts.append((None, mujoco.mjtGridPos.mjGRID_TOPRIGHT, title, ""))
    window = Window(model, data, camera_id(model, camera))
    try:
        while window.handle.is_running():
            keys = [window.keys.get() for _ in range(window.keys.qsize())]
            paused ^= keys.count(_PAUSE) % 2 == 1
            speed = changed_speed(speed, keys)
            state = f"{data.time:.3f} s\n{_reward(timestep):.3f}\n{total:.1f}\n{speed:.0%}"
            labels = f"Time{' (paused)' if paused else ''}\nReward\nReturn\nSpeed"
            window.handle.set_texts([(None, None, labels, state), *texts])
            before = data.time
            with window.handle.lock():
                window.handle.user_scn.ngeom = 0
                add_ghost(window.handle.user_scn)
            window.show(control_timestep / speed)
            advancing, has_ended = not paused or _STEP in keys, has_failed or timestep.last()
            # The viewer's own reset takes effect in `show`, and puts the clock back.
            if _RESET in keys or data.time < before or (advancing and has_ended):
                timestep, total, has_failed = reset(), 0.0, False
            elif advancing:
                try:
                    timestep = step(timestep)
                    total += _reward(timestep)
                except PhysicsError as failure:
                    errors.warn(str(failure), RuntimeWarning)
                    has_failed = True
    finally:
        window.close()


def changed_speed(speed: float, keys: list[int]) -> float:
    for key in keys:
        speed = min(max(speed * _SPEED_KEYS.get(key, 1), _SLOWEST), 1)
    return speed


def _reward(timestep: TimeStep | dm_env.TimeStep) -> float:
    return 0.0 if timestep.reward is None else float(np.ravel(timestep.reward)[0])
