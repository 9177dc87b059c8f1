"""The margin, friction and softness of each pair of geoms."""

import operator
from typing import NamedTuple

import mujoco

from mjxctrl.physics.engine.math.arrays import numpy_for
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.pairs import Pairs, Rule, by_priority, where_by_pair


class Parameters(NamedTuple):
    margin: Array  # (pairs, L)
    gap: Array
    adhesion: Array
    friction: Array  # (pairs, 5, L)
    solref: Array  # (pairs, 2, L)
    solreffriction: Array
    solimp: Array  # (pairs, 5, L)


def contact_parameters(m: Model, pairs: Pairs) -> Parameters:
    def mix(values: Array, rule: Rule) -> Array:
        return by_priority(m.compiled, pairs.first, pairs.second, values, rule)

    xp = numpy_for(m.geom_friction)
    friction_rule = {
        int(mujoco.mjtFricMix.mjFRICMIX_MAX): xp.maximum,
        int(mujoco.mjtFricMix.mjFRICMIX_MIN): xp.minimum,
        int(mujoco.mjtFricMix.mjFRICMIX_GEOMETRIC): lambda a, b: xp.sqrt(a * b),
    }[m.opt.fricmix]
    solref = mix(m.geom_solref, _mix_solref)
    mixed = Parameters(
        m.geom_margin[pairs.first] + m.geom_margin[pairs.second],
        m.geom_gap[pairs.first] + m.geom_gap[pairs.second],
        mix(m.geom_adhesion, operator.add),
        mix(m.geom_friction, friction_rule)[:, [0, 0, 1, 2, 2]],
        solref,
        solref,
        mix(m.geom_solimp, lambda a, b: (a + b) / 2),
    )
    if not m.npair:
        return mixed
    is_given = (m.pair_solreffriction[:, :1] != 0) | (m.pair_solreffriction[:, 1:] != 0)
    declared = Parameters(
        m.pair_margin,
        m.pair_gap,
        m.pair_adhesion,
        m.pair_friction,
        m.pair_solref,
        numpy_for(is_given, m.pair_solref).where(is_given, m.pair_solreffriction, m.pair_solref),
        m.pair_solimp,
    )
    return Parameters(
        *(
            where_by_pair(pairs.explicit >= 0, own[pairs.explicit], other)
            for own, other in zip(declared, mixed, strict=True)
        )
    )


def _mix_solref(a: Array, b: Array) -> Array:
    xp = numpy_for(a, b)
    return xp.where((a[:, :1] > 0) & (b[:, :1] > 0), (a + b) / 2, xp.minimum(a, b))
