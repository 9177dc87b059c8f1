"""The arguments that an object was made with, by which a stored run knows its environment.

Arguments are public, and so keep their names from release to release. Attributes do not.
"""

import dataclasses
import functools
import inspect
import types
from typing import NamedTuple


class Call(NamedTuple):
    signature: inspect.Signature
    arguments: dict[str, object]  # Those that were given, by name.


class KeepsArguments:
    """Each subclass's `__init__` is wrapped so as to keep them. A dataclass has its fields."""

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if (initialize := vars(cls).get("__init__")) is None:
            return

        @functools.wraps(initialize)
        def keep(self: object, /, *args: object, **kwargs: object) -> None:
            # The first call is the user's, and later ones are to `super()`.
            vars(self).setdefault("_made_by", (cls, args, kwargs))
            initialize(self, *args, **kwargs)

        cls.__init__ = keep  # type: ignore[assignment,method-assign]


def call_of(made: KeepsArguments) -> Call | None:
    if (kept := vars(made).get("_made_by")) is None:
        return None
    owner, args, kwargs = kept
    signature = inspect.signature(types.MethodType(vars(owner)["__init__"], made))
    return Call(signature, dict(signature.bind(*args, **kwargs).arguments))


def given_arguments(made: KeepsArguments) -> tuple[tuple[object, ...], dict[str, object]]:
    """Those with which its class makes another: by position, and by name."""
    if (kept := vars(made).get("_made_by")) is not None:
        return kept[1:]
    if not dataclasses.is_dataclass(made):
        return (), {}
    return (), {x.name: getattr(made, x.name) for x in dataclasses.fields(made) if x.init}
