"""Films states into a video file."""

import warnings
from pathlib import Path
from typing import Any, Self

import imageio.v2 as imageio

from mjxctrl.cli.common import check_output
from mjxctrl.composer.env import Env, State
from mjxctrl.physics import opengl
from mjxctrl.physics.rendering import camera_id

_FRAMES_A_SECOND = 25


class Film:
    """A video in real time, of every `steps_a_frame`-th state. All that can fail is tried first."""

    def __init__(self, env: Env, path: Path, camera: int | str | None, visualize_reward: bool):
        check_output(path, "A video", (".mp4", ".gif"))
        self._env, self._path, self._camera = env, path, camera_id(env._backend.mj_model, camera)
        self._visualize_reward = visualize_reward
        opengl.new_context().free()
        self.steps_a_frame = max(round(1 / _FRAMES_A_SECOND / env.control_timestep), 1)

    def __enter__(self) -> Self:
        seconds = self.steps_a_frame * self._env.control_timestep
        pace: dict[str, Any] = {"fps": 1 / seconds}
        if self._path.suffix.lower() == ".gif":
            pace = {"duration": 1000 * seconds, "loop": 0}
        self._writer: Any = imageio.get_writer(self._path, **pace)
        return self

    def add(self, state: State) -> None:
        frame = self._env.render(state, self._camera, visualize_reward=self._visualize_reward)
        with warnings.catch_warnings():  # JAX warns of every fork, but this one only starts ffmpeg.
            warnings.filterwarnings("ignore", "os.fork")
            self._writer.append_data(frame)

    def __exit__(self, *_: object) -> None:
        self._writer.close()
