"""C MuJoCo on NumPy arrays with a leading environment axis: the `mujoco` backend's host side.

A `state` is float64 rows of MuJoCo's integration state, and `fields` are the episodes' own model
fields. No result depends on an earlier call.
"""

import copy
import functools
from collections.abc import Collection, Iterator

import mujoco
import numpy as np
from mujoco.batch import Batch

from mjxctrl.physics.backends import host_extra_fields
from mjxctrl.physics.fields import OUTPUTS, Between, HostFields
from mjxctrl.physics.model import conversion
from mjxctrl.physics.transforms.platforms import usable_cores
from mjxctrl.timestep import Status

TERRAIN = "hfield_data"

_WARNING = mujoco.mjtWarning
_FLAGS = {
    Status.DIVERGED: [_WARNING.mjWARN_BADQPOS, _WARNING.mjWARN_BADQVEL, _WARNING.mjWARN_BADQACC],
    Status.BAD_ACTION: [_WARNING.mjWARN_BADCTRL],
    Status.CONTACT_OVERFLOW: [_WARNING.mjWARN_CONTACTFULL, _WARNING.mjWARN_CNSTRFULL],
}
_BOUNDS = ("geom_rbound", "geom_aabb", "body_margin")
_INTEGRATION = int(mujoco.mjtState.mjSTATE_INTEGRATION)
_NO_ACTUATION = int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)


class Simulations:
    """So many simulations on a thread pool. Their results last until the next call."""

    def __init__(self, model: mujoco.MjModel, count: int, overridden: Collection[str]):
        # Batch's own default counts the cores that this process may not use too.
        self._batch = Batch(model, count, nthread=min(count, usable_cores()))
        if TERRAIN in overridden:  # Batch shares assets, unless each simulation has a model.
            self._batch.set_models([copy.copy(model) for _ in range(count)])
        self._results = {name: self._batch.bind(name) for name in (*OUTPUTS, "ncon")}

    def step(
        self, state: np.ndarray, fields: HostFields, mask: np.ndarray, substeps: int, stage: int
    ) -> HostFields:
        """Ends with the stages up to `stage`. Outside the `mask`, an unactuated `forward`."""
        self._load(state, fields)
        self._actuate(mask)
        self._batch.step(mask, substeps, stage)
        if not mask.all():
            self._batch.forward(~mask)
        return self._read()

    def forward(
        self, state: np.ndarray, fields: HostFields, stage: int, actuation: bool
    ) -> HostFields:
        self._load(state, fields)
        self._actuate(np.full(len(state), actuation))
        self._batch.forward(stage=stage)
        return self._read()

    def constants(
        self, state: np.ndarray, fields: HostFields, wanted: tuple[str, ...]
    ) -> HostFields:
        """They stay in the batch's model, which is then of no use for simulating."""
        self._load(state, fields)
        self._batch.set_const()
        return {name: self._batch.expand(name) for name in wanted} | {"state": state}

    def _load(self, state: np.ndarray, fields: HostFields) -> None:
        self._batch.state[...], self._batch.warning[...] = state, 0
        for name, values in fields.items():
            if self._batch.models is None:
                self._batch.expand(name)[...] = values
            else:
                for model, row in zip(self._batch.models, values, strict=True):
                    conversion.model_field(model, name)[: len(row)] = row

    def _actuate(self, is_actuated: np.ndarray) -> None:
        flags = self._batch.model.opt.disableflags | np.where(is_actuated, 0, _NO_ACTUATION)
        if self._batch.models is None:
            self._batch.expand("opt.disableflags")[...] = flags
        else:
            for model, own in zip(self._batch.models, flags, strict=True):
                model.opt.disableflags = own

    def _read(self) -> HostFields:
        warned = self._batch.warning[:, :, 1] > 0
        status = sum(
            int(flag) * warned[:, list(map(int, kinds))].any(1) for flag, kinds in _FLAGS.items()
        )
        return self._results | {"state": self._batch.state, "status": np.asarray(status)}


class OneByOne:
    """What a batch cannot give, computed anew for one environment at a time."""

    def __init__(self, model: mujoco.MjModel):
        self._model, self._data = model, mujoco.MjData(model)

    def extra_fields(
        self,
        state: np.ndarray,
        fields: HostFields,
        wanted: tuple[str, ...],
        slots: int,
        substeps: np.ndarray,
        forwards: np.ndarray,
        actuated: np.ndarray,
    ) -> HostFields:
        """After each environment's `substeps`, and a whole `forward` in those that `forwards`."""
        model, data, rows = self._model, self._data, []
        flags = model.opt.disableflags
        for i in self._each(state, fields):
            model.opt.disableflags = flags | (0 if actuated[i] else _NO_ACTUATION)
            mujoco.mj_step(model, data, int(substeps[i]))
            if forwards[i]:
                mujoco.mj_forward(model, data)
            of_forces = host_extra_fields.of_forces(model, data, wanted, slots)
            mujoco.mj_fwdPosition(model, data)
            mujoco.mj_fwdVelocity(model, data)
            rows.append(of_forces | host_extra_fields.of_motion(model, data, wanted))
            model.opt.disableflags = flags
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    def count(
        self, state: np.ndarray, fields: HostFields, pairs: tuple[Between, ...], in_gap: bool
    ) -> HostFields:
        """The contact points between each pair of groups."""
        model, data, found = self._model, self._data, []
        for _ in self._each(state, fields):
            mujoco.mj_fwdKinematics(model, data)
            mujoco.mj_collision(model, data)
            listed = data.contact
            found.append(
                listed.geom.copy() if in_gap else listed.geom[listed.dist < listed.includemargin]
            )
        first, second = np.concatenate(found).T
        these, those = _members(pairs, model.ngeom)
        joins = (these[first] & those[second]) | (those[first] & these[second])
        counts = np.zeros((len(state), len(pairs)), int)
        np.add.at(counts, np.repeat(np.arange(len(state)), list(map(len, found))), joins)
        return {"ncon": counts, "state": state}

    def _each(self, state: np.ndarray, fields: HostFields) -> Iterator[int]:
        """Loads each environment in turn."""
        model = self._model
        writes = [(conversion.model_field(model, x)[: y.shape[1]], y) for x, y in fields.items()]
        for i, row in enumerate(state):
            for own, values in writes:
                own[...] = values[i]
            mujoco.mj_setState(model, self._data, row, _INTEGRATION)
            yield i


class Bounds:
    """The bounding volumes of so many environments' geoms, refitted where those have changed.

    Turning the midphase off instead would reorder the contacts, which noslip's result shows.
    """

    def __init__(self, model: mujoco.MjModel, count: int, overridden: Collection[str]):
        self._model, self._data = model, mujoco.MjData(model)
        self._sources = {name: self._repeated(name, count) for name in overridden}
        self._bounds = {name: self._repeated(name, count) for name in _BOUNDS}
        nodes = model.body_bvhnum.sum()  # The meshes' own follow.
        self._bounds["bvh_aabb"] = np.stack([model.bvh_aabb[:nodes]] * count)

    def fit(self, fields: HostFields) -> HostFields:
        changes = [(x != fields[name]).reshape(len(x), -1) for name, x in self._sources.items()]
        for i in np.flatnonzero(np.any([x.any(1) for x in changes], 0)):
            for name in self._sources:
                getattr(self._model, name)[...] = fields[name][i]
            mujoco.mj_setConst(self._model, self._data)
            for name, values in self._bounds.items():
                values[i] = getattr(self._model, name)[: values.shape[1]]
            for name, values in self._sources.items():
                values[i] = fields[name][i]
        return self._bounds

    def _repeated(self, name: str, count: int) -> np.ndarray:
        return np.stack([getattr(self._model, name)] * count)


@functools.lru_cache(32)
def _members(pairs: tuple[Between, ...], ngeom: int) -> np.ndarray:
    """(2, geoms + 1, pairs): which geoms each side has. The last row is for a flex's id, -1."""
    members = np.zeros((2, ngeom + 1, len(pairs)), bool)
    for i, pair in enumerate(pairs):
        for side, geoms in enumerate(pair):
            members[side, list(geoms), i] = True
    return members
