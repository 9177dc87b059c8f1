"""The collision stage: the broad phase, the narrow phase, and the selection of what touches."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl.physics.engine.collision import broadphase, narrowphase, ordering, sensitivity
from mjxctrl.physics.engine.collision.candidates import visit
from mjxctrl.physics.engine.collision.colliders import heightfields
from mjxctrl.physics.engine.collision.colliders.libccd import uses_libccd
from mjxctrl.physics.engine.collision.geometry import Point
from mjxctrl.physics.engine.collision.groups import PairGroup, group_pairs
from mjxctrl.physics.engine.collision.parameters import contact_parameters
from mjxctrl.physics.engine.collision.slots import Slots, add_touching, to_contacts
from mjxctrl.physics.engine.math.arrays import any_of, pick
from mjxctrl.physics.engine.model import Model, may_be_nonzero
from mjxctrl.physics.engine.types import Contacts, GeomPoses, stage
from mjxctrl.physics.fields import Array, Between
from mjxctrl.physics.model.pairs import Pairs, default_slots, find_pairs
from mjxctrl.physics.transforms.derivatives import frozen, is_differentiating
from mjxctrl.physics.transforms.fusion import Kernel, as_one_kernel, in_line, materialize

_CONTACT_SENSOR, _ON_BODY = mujoco.mjtSensor.mjSENS_CONTACT, mujoco.mjtTrn.mjTRN_BODY

Result = TypeVar("Result")
Select = Callable[[Array, Sequence[Point], Array, Result], Result]
"""Takes in some pairs, their points, and the distance within which those touch."""


class Detector:
    """For one model, or only for the pairs `between` some groups of its geoms."""

    def __init__(self, model: mujoco.MjModel, slots: int | None, between: Sequence[Between] = ()):
        self.pairs, self._between = find_pairs(model), between
        if between:
            kept = self._asked().any(1)
            self.pairs = Pairs(*(x[kept] for x in vars(self.pairs).values()))
        self.groups = group_pairs(model, self.pairs)
        possible = sum(group.most_points for group in self.groups)
        self.slots = min(possible, default_slots(model) if slots is None else slots)
        self._coincidence = heightfields.coincidence(model, self.pairs.first, self.pairs.second)
        # A kernel compiles in time that grows with the square of its size, and libccd's are large.
        kernels = (in_line, as_one_kernel) if uses_libccd(model) else (as_one_kernel, in_line)
        self._whole: Kernel = kernels[0]
        self._part: Kernel = kernels[1]

    def __repr__(self) -> str:
        """All that tells it from another for the same model."""
        return f"Detector({self.slots}, {self._between})"

    @stage
    def collision(self, m: Model, poses: GeomPoses) -> Contacts | None:
        """None if no two geoms can touch. Contacts in the gap are kept if anything needs them."""
        parameters = contact_parameters(m, self.pairs)
        is_listed = "contact" in m.extra_fields or int(_CONTACT_SENSOR) in m.sensor_type
        adheres = may_be_nonzero(parameters.adhesion) or int(_ON_BODY) in m.actuator_trntype
        reach = parameters.margin + parameters.gap if is_listed or adheres else parameters.margin

        def finish(slots: Slots) -> Slots:
            if is_listed or m.opt.noslip_iterations or self._coincidence.any():
                return ordering.as_in_c(slots, self._coincidence)
            return slots

        def detect(finish: Callable[[Slots], Result], with_origins: bool) -> Result:
            slots = self._fill(m, poses, reach, self.slots, with_origins=with_origins)
            return self._part(lambda: finish(slots))

        if not self.slots:
            return None
        if not is_differentiating():
            return self._whole(lambda: detect(lambda x: to_contacts(finish(x)), with_origins=False))
        chosen = frozen(lambda: detect(finish, with_origins=True))
        return to_contacts(
            sensitivity.following_geoms(m, poses, self.pairs, self.groups, reach, chosen)
        )

    def count(self, m: Model, poses: GeomPoses, enough: int) -> Array:
        """(L,): the contacts, of which it may stop counting at `enough`."""
        fill = functools.partial(self._fill, m, poses, contact_parameters(m, self.pairs).margin)
        if enough > 1 and self._coincidence.any():
            return self._whole(lambda: ordering.as_in_c(fill(self.slots), self._coincidence).found)
        return self._whole(lambda: fill(0, enough).found)

    def touching(self, m: Model, poses: GeomPoses) -> Array:
        """(len(between), L): whether each pair of groups has a contact."""
        asked = self._asked()[..., None]

        def add(pair: Array, points: Sequence[Point], reach: Array, found: Array) -> Array:
            touches = materialize(functools.reduce(jnp.minimum, (x.dist for x in points)) < reach)
            return found | any_of(pick(asked, pair) & touches[:, None])

        start: Array = jnp.zeros((len(self._between), poses.lanes), bool)
        margins = contact_parameters(m, self.pairs).margin
        return self._whole(
            lambda: self._search(
                m, poses, margins, add, start, lambda x: any_of(~x), with_patches=False
            )
        )

    def _asked(self) -> np.ndarray:
        """(pairs, len(between))."""
        return np.stack([x.joins(self.pairs.first, self.pairs.second) for x in self._between], 1)

    def _fill(
        self,
        m: Model,
        poses: GeomPoses,
        margins: Array,
        slots: int,
        enough: int = 2**30,
        with_origins: bool = False,
    ) -> Slots:
        start = Slots.empty(slots, poses.lanes, with_origins)
        return self._search(
            m, poses, margins, add_touching, start, lambda x: x.found < enough, with_origins,
            with_patches=enough > 1,
        )  # fmt: skip

    def _search(
        self,
        m: Model,
        poses: GeomPoses,
        margins: Array,
        select: Select[Result],
        result: Result,
        wants_more: Callable[[Result], Array],
        with_origins: bool = False,
        *,
        with_patches: bool,
    ) -> Result:
        def test(group: PairGroup, chosen: Array, is_real: Array, so_far: Result) -> Result:
            margin = margins[group.pairs]
            place, points = self._part(lambda: narrowphase.collide(m, poses, group, margin, chosen))
            points = sensitivity.with_origins(points, chosen) if with_origins else points

            def add() -> Result:
                reach = jnp.where(is_real, pick(margin, place), -jnp.inf)
                return select(pick(group.pairs[:, None], place), points, reach, so_far)

            return self._part(add)

        for group in self.groups if with_patches else map(PairGroup.without_patches, self.groups):
            near = broadphase.near_candidates(m, poses, group, margins[group.pairs])
            result = visit(near, functools.partial(test, group), result, wants_more)
        return result
