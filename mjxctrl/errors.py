"""The errors that mjxctrl raises."""

import difflib
import inspect
import itertools
import math
import numbers
import traceback
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np


class UsageError(ValueError):
    """Bad input. The message names the cause and the fix."""


class UnknownNameError(UsageError, KeyError):
    """A name that is not among the known ones; suggests the nearest."""

    __str__ = ValueError.__str__  # KeyError's would put the message in quotes.


class UnknownFieldError(UsageError, AttributeError):
    """A model or data field that does not exist or is not computed."""


class RenderingError(UsageError, RuntimeError):
    """There is no OpenGL, or no display, to draw with."""


class StorageError(UsageError, OSError):
    """A file could not be written or read, through no fault of its content."""


class OutOfMemoryError(UsageError, MemoryError):
    """The work asked for does not fit in memory."""


class CompilerError(UsageError, RuntimeError):
    """There is no compiler to build a kernel with, or it failed."""


class PhysicsError(RuntimeError):
    """A stateful simulation was given a non-finite action, or diverged."""


class TrainingError(RuntimeError):
    """A loss or a weight stopped being finite."""


class SingleContactWarning(UserWarning):
    """Two geoms will touch at fewer points than in C, or on a heightfield at other ones."""


def unknown(kind: str, name: object, known: Iterable[str]) -> UnknownNameError:
    """The error for a `name` that is no `kind`, such as a task or a joint."""
    by_lowercase = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(str(name).lower(), by_lowercase, n=3)
    if nearest:
        hint = f"Did you mean {' or '.join(repr(by_lowercase[match]) for match in nearest)}?"
    elif by_lowercase:
        options = [repr(option) for option in by_lowercase.values()]
        hint = f"Choose from {', '.join(options[:12])}{', ...' if options[12:] else '.'}"
    else:
        hint = "There are none."
    return UnknownNameError(f"Unknown {kind} {name!r}. {hint}")


def check_count(name: str, value: object, least: int, most: int) -> None:
    if not (isinstance(value, numbers.Integral) and least <= int(value) <= most):
        raise UsageError(f"{name} must be a whole number from {least} to {most}; got {value!r}.")


def check_switches(**values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, bool | np.bool_):
            raise UsageError(f"{name} must be True or False; got {value!r}.")


def check_positive(**values: object) -> None:
    for name, value in values.items():
        if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
            raise UsageError(f"{name} must be a positive number; got {value!r}.")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """A warning at the line of the user's code that led here."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(inspect.currentframe()))
    ours = itertools.takewhile(lambda x: Path(x).is_relative_to(Path(__file__).parent), files)
    warnings.warn(message, category, stacklevel=len(list(ours)) + 1)
