"""`vary=`: draws model fields for each episode, and lets follow what the compiler would."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from mjxctrl import rotations
from mjxctrl.composer.solids import SHAPES, Solids
from mjxctrl.errors import UsageError
from mjxctrl.mjcf import naming
from mjxctrl.mjcf.elements import Element
from mjxctrl.physics.backends import make_backend
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model import constants, placement
from mjxctrl.physics.model.index import Key, NumpyKey
from mjxctrl.physics.physics import Physics, at_rest, backend_of, model_field, overrides_of
from mjxctrl.variations.base import Constant, Memory, Parameter

# A zero in one of these leaves the feature out of the compiled simulation.
_SWITCHES = ("yield", "delay")
_TRIALS = 64
_SERVO_COLUMNS = np.array([False, True, True])  # Of biasprm: a position's and a velocity's.


Target: TypeAlias = str | tuple[Key | Element, ...]
"""A model field, or a field with its rows and its columns."""
Vary: TypeAlias = Mapping[str, Parameter] | Mapping[Target, Parameter]


class _Change(NamedTuple):
    field: str
    entries: tuple[NumpyKey, ...]
    rows: np.ndarray  # Whether each is among those changed.
    variation: Parameter
    remembered: int = 0  # How many arrays the variation keeps.


class Randomiser:
    """Applies `vary`, a mapping from a field, or (field, rows, columns), to a variation.

    Attributes:
      model: The spec, compiled so that C MuJoCo assumes nothing that a draw could make untrue.
    """

    def __init__(self, vary: Vary, spec: mujoco.MjSpec, layout: naming.Layout):
        if not isinstance(vary, Mapping):
            raise UsageError(f'vary must be a mapping like {{"body_mass": variation}}; got {vary}.')
        spec = spec.copy()
        backend = make_backend("mujoco", spec.compile())
        physics, backend.index.layout = at_rest(backend), layout
        self._changes = [_parse(physics, *entry) for entry in vary.items()]
        model, fields = physics.mj_model, {change.field for change in self._changes}
        for name in fields & (set(constants.stale(model, fields)) - {"eq_data"}):
            raise UsageError(f"{name} follows from the other fields in vary. Leave it out.")
        self._solids = Solids(spec, model, {x: self._rows(x, model.ngeom) for x in SHAPES})
        off_centre = self._rows("body_ipos", model.nbody) | self._rows("body_iquat", model.nbody)
        off_axis = self._rows("jnt_pos", model.njnt) | self._rows("jnt_axis", model.njnt)
        off_centre[model.jnt_bodyid[off_axis]] = True
        for body in spec.bodies[1:]:
            if off_centre[body.id] or self._solids.shifting[body.id]:
                body.simple = False  # Or C would keep only the diagonal of its mass matrix.
        self.model = spec.compile()

    def __call__(
        self, physics: Physics, key: jax.Array, episode: jax.Array, memory: Mapping[str, Array]
    ) -> tuple[Physics, dict[str, jax.Array]]:
        """Also gives what the variations remember, which is the next episode's `memory`."""
        kept: dict[str, jax.Array] = {}

        def apply(physics: Physics, *fields: str, others: bool = False) -> Physics:
            for i, change in enumerate(self._changes):
                if (change.field in fields) != others:
                    names = [f"{i}_{part}" for part in range(change.remembered)]
                    before = tuple(jnp.asarray(memory[x]) for x in names if memory)
                    own_key = jax.random.fold_in(key, i)
                    physics, after = _apply(physics, change, own_key, episode, before)
                    kept.update(zip(names, after, strict=True))
            return physics

        shaped = self._solids.weigh(apply(physics, *SHAPES))
        physics = apply(shaped, "body_mass", "actuator_gainprm")
        physics = _scale_inertias(shaped, _keep_servos(shaped, physics))
        physics = apply(physics, *SHAPES, "body_mass", "actuator_gainprm", others=True)
        return self._move_reference_poses(physics).set_const(), kept

    def _move_reference_poses(self, physics: Physics) -> Physics:
        """The compiler takes a free joint's `qpos0` and `qpos_spring` from where its body is."""
        model = physics.mj_model
        for name in ("body_pos", "body_quat"):
            bodies, places = placement.of_free_bodies(model, name)
            if (is_varied := self._rows(name, model.nbody)[bodies]).any():
                values = model_field(physics, name).values[bodies[is_varied]]
                physics = physics.named.model.qpos0.at[places[is_varied]].set(values)
                physics = physics.named.model.qpos_spring.at[places[is_varied]].set(values)
        return physics

    def _rows(self, field: str, count: int) -> np.ndarray:
        return np.any([np.zeros(count), *(x.rows for x in self._changes if x.field == field)], 0)


def _parse(physics: Physics, target: Target, variation: Parameter) -> _Change:
    first, *key = target if isinstance(target, tuple) and target else (target,)
    field = str(first)
    view, index = model_field(physics, field), backend_of(physics).index
    if key and any(map(naming.is_element, jax.tree.leaves(key[0]))):
        key[0] = index.select(key[0]).names
    located = view.locate(tuple(key) or slice(None))
    rows = np.zeros(len(view), bool)
    rows[located[0]] = True
    change = _Change(field, located, rows, variation)
    view.write(view.values)  # Refuses a field that cannot change.

    def trial(i: jax.Array) -> jax.Array:
        return model_field(_apply(physics, change, jax.random.key(i), i)[0], field).values

    memory = jax.eval_shape(lambda: _apply(physics, change, jax.random.key(0), 0)[1])
    if field.endswith(_SWITCHES):
        is_set = jax.jit(jax.vmap(trial))(np.arange(_TRIALS)).any(0)
        for row in np.argwhere((view.values == 0) & is_set)[:1, 0]:
            name = index.rows(field).by_position(len(view))[row] or int(row)
            raise UsageError(
                f"{field} of {name!r} is 0, which compiles the feature out. Give it a value in "
                f"the model, or leave that row out of vary."
            )
    return change._replace(remembered=len(memory))


def _apply(
    physics: Physics, change: _Change, key: jax.Array, episode: ArrayLike, memory: Memory = ()
) -> tuple[Physics, Memory]:
    values = model_field(physics, change.field).values
    old = values[change.entries]
    try:
        new, memory = Constant(change.variation).step(key, memory, old, index=episode)
        new = jnp.broadcast_to(new, old.shape)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"vary cannot draw {change.field}, of shape {old.shape}, from {change.variation!r}: "
            f"{error}"
        ) from error
    values = values.at[change.entries].set(new)
    is_quat = change.field.endswith("quat")
    values = rotations.unit(values) if is_quat else values
    return model_field(physics, change.field).write(values), memory


def _scale_inertias(before: Physics, physics: Physics) -> Physics:
    """A body keeps its shape, so its inertia is in proportion to its mass."""
    if overrides_of(physics).get("body_mass") is overrides_of(before).get("body_mass"):
        return physics
    old, new = model_field(before, "body_mass").values, model_field(physics, "body_mass").values
    ratio = jnp.where(old > 0, new / old, 1)
    return physics.named.model.body_inertia.at[:].multiply(ratio[:, None])


def _keep_servos(before: Physics, physics: Physics) -> Physics:
    """A servo's kp or kv is both its gain and, negated, a term of its bias."""
    if overrides_of(physics).get("actuator_gainprm") is overrides_of(before).get(
        "actuator_gainprm"
    ):
        return physics
    model = physics.mj_model
    is_affine = model.actuator_biastype == int(mujoco.mjtBias.mjBIAS_AFFINE)
    tied = (model.actuator_biasprm[:, :3] == -model.actuator_gainprm[:, :1]) & _SERVO_COLUMNS
    tied[:, 2] &= ~tied[:, 1]
    rows, columns = np.nonzero(tied & is_affine[:, None])
    if not len(rows):
        return physics
    gains = physics.named.model.actuator_gainprm[rows, 0]
    return physics.named.model.actuator_biasprm.at[rows, columns].set(-gains)
