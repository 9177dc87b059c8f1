"""Films states into a video file."""

import contextlib
import io
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import imageio.v2 as imageio
import imageio_ffmpeg
import numpy as np

from mjxctrl import files
from mjxctrl.cli.common import check_output
from mjxctrl.composer.environment import Environment, compiled_task
from mjxctrl.composer.state import State
from mjxctrl.errors import StorageError
from mjxctrl.rendering import opengl
from mjxctrl.rendering.renderer import camera_id

_FRAMES_A_SECOND = 25

AddFrame = Callable[[np.ndarray], None]


class Film:
    """A video in real time, of every `steps_a_frame`-th state. All that can fail is tried first.

    It replaces any older file only when it is whole.
    """

    def __init__(
        self, env: Environment, path: Path, camera: int | str | None, visualize_reward: bool
    ):
        check_output(path, "A video", (".mp4", ".gif"))
        self._env, self._camera = env, camera_id(compiled_task(env).backend.mj_model, camera)
        self._visualize_reward = visualize_reward
        opengl.new_context().free()
        self.steps_a_frame = max(round(1 / _FRAMES_A_SECOND / env.control_timestep), 1)
        encoder = _gif if path.suffix.lower() == ".gif" else _mp4
        self._encoder = encoder(path, self.steps_a_frame * env.control_timestep)

    def __enter__(self) -> None:
        self._stack = contextlib.ExitStack()
        self._add = self._stack.enter_context(self._encoder)

    def add(self, state: State) -> None:
        self._add(self._env.render(state, self._camera, visualize_reward=self._visualize_reward))

    def __exit__(self, *_: object) -> None:
        """After Ctrl-C too, the frames so far are kept."""
        self._stack.close()


@contextlib.contextmanager
def _gif(path: Path, seconds_a_frame: float) -> Iterator[AddFrame]:
    frames: list[np.ndarray] = []
    yield frames.append
    if frames:
        video = io.BytesIO()
        imageio.mimwrite(video, list(frames), "GIF", duration=1000 * seconds_a_frame, loop=0)  # type: ignore[call-overload]
        files.replace(path, video.getvalue())


@contextlib.contextmanager
def _mp4(path: Path, seconds_a_frame: float) -> Iterator[AddFrame]:
    with tempfile.TemporaryDirectory() as scratch:
        draft, count = Path(scratch, "draft.mp4"), 0
        writer = imageio.get_writer(draft, fps=1 / seconds_a_frame, ffmpeg_log_level="quiet")

        def add(frame: np.ndarray) -> None:
            nonlocal count
            count += 1
            with _running_ffmpeg(path):
                writer.append_data(frame)

        yield add
        with _running_ffmpeg(path):
            writer.close()
            # ffmpeg's exit status is not passed on, so only reading shows that it failed.
            if count and imageio_ffmpeg.count_frames_and_secs(draft)[0] != count:
                raise OSError("Frames are missing.")
        if count:
            files.replace(path, draft.read_bytes())


@contextlib.contextmanager
def _running_ffmpeg(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings():  # JAX warns of every fork, but these only start ffmpeg.
            warnings.filterwarnings("ignore", "os.fork")
            yield
    except (OSError, RuntimeError) as error:
        raise StorageError(
            f"ffmpeg could not write {path}, of which it makes a draft in {tempfile.gettempdir()}. "
            f"Free some space there, or set TMPDIR to another folder."
        ) from error
