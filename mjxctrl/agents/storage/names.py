"""The names under which a checkpoint stores its arrays. docs/runs.md lists them."""

import itertools

import jax

from mjxctrl.agents.training.loop import Carry
from mjxctrl.composer.state import stored_parts

FLAGS = "episodes:flags:"
COUNTS = (FLAGS, "environments:most_contacts")
"""What a checkpoint may lack, and is then zero."""

# What the names began with in formats 1 and 2.
_BEFORE_3 = {
    "environments:steps": "actors:state:steps",
    "environments:ended": "actors:state:_ended",
    "environments:seed": "actors:state:_seed",
    "environments:metrics:": "actors:state:metrics:",
    "environments:wrappers:": "actors:state:_memories:",
    "environments:status": "actors:state:physics:status",
    "environments:data:": "actors:state:physics:data:",
    "environments:model:": "actors:state:physics:_overrides:",
    "environments:memory:": "actors:state:physics:_memory:",
    "environments:float64_state": "actors:state:physics:_private:precise",
    "timestep:": "actors:timestep:",
    "noise": "actors:noise",
    "episodes:count": "actors:episodes",
    "episodes:": "actors:",
}
FLAGS_BEFORE_3 = "actors:flags"
"""One table, with a column for each of the first so many of `FLAG_COLUMNS`."""
FLAG_COLUMNS = (
    "bad_action", "diverged", "sampling_exhausted", "contact_overflow", "not_settled", "ik_failed",
)  # fmt: skip


def of_leaves(tree: object) -> list[str]:
    """A name for each leaf of a `Carry`, or of a tree of dictionaries."""
    numbers = itertools.count()
    numbered = jax.tree.map(lambda _: next(numbers), tree)
    laid_out = _lay_out(numbered) if isinstance(numbered, Carry) else numbered
    paths = {number: path for path, number in jax.tree.leaves_with_path(laid_out)}
    return [
        jax.tree_util.keystr(paths[i], simple=True, separator=":")
        for i in jax.tree.leaves(numbered)
    ]


def before_3(name: str) -> str:
    start = next((x for x in _BEFORE_3 if name.startswith(x)), None)
    return _BEFORE_3[start] + name.removeprefix(start) if start else name


def _lay_out(carry: Carry) -> dict[str, object]:
    actors = carry.actors
    return {
        "environments": stored_parts(actors.state),
        "timestep": actors.timestep,
        "noise": actors.noise,
        "episodes": {
            "count": actors.episodes,
            "first_return": actors.first_return,
            "latest_return": actors.latest_return,
            "return_so_far": actors.return_so_far,
            "flags": actors.flags,
        },
        "learner": carry.learner,
        "normalizer": carry.normalizer,
        "replay": carry.replay,
    }
