"""Makes compile errors name the Python line that made the element."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import cast

import mujoco

from mjxctrl.errors import UsageError
from mjxctrl.mjcf.elements import Element

_PACKAGE = Path(__file__).parent


@contextlib.contextmanager
def debug() -> Iterator[None]:
    """Elements made inside this block keep their file and line in `info`, for compile errors."""
    originals = [
        (owner, name, method)
        for owner in (mujoco.MjSpec, mujoco.MjsBody, mujoco.MjsFrame)
        for name, method in vars(owner).items()
        if name.startswith("add_")
    ]
    try:
        for owner, name, _ in originals:
            setattr(owner, name, _remembering(getattr(owner, name)))
        yield
    finally:
        for owner, name, method in originals:
            setattr(owner, name, method)


def _remembering(add: Callable[..., Element]) -> Callable[..., Element]:
    @functools.wraps(add)
    def remember(*args: object, **kwargs: object) -> Element:
        element = add(*args, **kwargs)
        if hasattr(element, "info") and not element.info:
            frame = cast(FrameType, inspect.currentframe())
            while frame.f_back and Path(frame.f_code.co_filename).parent == _PACKAGE:
                frame = frame.f_back
            element.info = f"{frame.f_code.co_filename}:{frame.f_lineno}"
        return element

    return remember


@contextlib.contextmanager
def explained(name: str) -> Iterator[None]:
    """Turns MuJoCo's complaints about the model called `name` into `UsageError`."""
    try:
        yield
    except UsageError:
        raise
    except (ValueError, mujoco.FatalError) as error:
        message = f"MuJoCo rejects {name!r}: {str(error).removeprefix('Error: ').strip()}"
        raise UsageError(message + hint(message)) from None


def hint(place: str) -> str:
    """How to turn debug mode on, unless `place` ends with a file and a line already."""
    if place.rpartition(":")[2].isdigit():
        return ""
    return (
        "\nTo see the Python line that made an element, build the model inside "
        "`with mjxctrl.mjcf.debug():`."
    )
