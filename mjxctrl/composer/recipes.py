"""Pickles what holds MuJoCo's specs, which cannot be pickled, as the calls that made it."""

import dataclasses
import pickle
from collections.abc import Callable, Mapping

from mjxctrl.arguments import given_arguments
from mjxctrl.composer.hooks import Hooks
from mjxctrl.errors import UsageError
from mjxctrl.mjcf import naming

ADVICE = (
    "Let the task make its model and entities in its __init__ or build(), or give "
    "mjxctrl.register a function that makes the task. copy.deepcopy needs neither."
)


@dataclasses.dataclass(frozen=True, eq=False)
class Recipe:
    """A call that makes an object anew. Its arguments may hold further recipes."""

    function: Callable[..., object]
    args: tuple[object, ...]
    kwargs: Mapping[str, object]


def with_recipes(value: object, made: dict[int, Recipe]) -> object:
    """With a recipe for each task and entity that cannot be pickled. `made` collects them by id."""
    if naming.is_element(value):
        raise UsageError(f"An element of a model cannot be pickled. Pass its name. Or: {ADVICE}")
    if not isinstance(value, Hooks) or _can_pickle(value):
        return _each(lambda x: with_recipes(x, made), value)
    if id(value) not in made:
        args, kwargs = given_arguments(value)
        made[id(value)] = Recipe(type(value), *with_recipes((args, kwargs), made))  # type: ignore[misc]
    return made[id(value)]


def follow(value: object, made: dict[Recipe, object]) -> object:
    """The inverse of `with_recipes`."""
    if not isinstance(value, Recipe):
        return _each(lambda x: follow(x, made), value)
    if value not in made:
        args, kwargs = follow((value.args, value.kwargs), made)  # type: ignore[misc]
        made[value] = value.function(*args, **kwargs)  # type: ignore[has-type]
    return made[value]


def _each(function: Callable[[object], object], value: object) -> object:
    """A dict keeps its order, which JAX's tree functions would sort."""
    if type(value) is dict:
        return {function(key): function(x) for key, x in value.items()}
    if type(value) is list or type(value) is tuple:
        return type(value)(map(function, value))
    return value


def _can_pickle(value: object) -> bool:
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True
