"""All of a model's constraints: C's mj_makeConstraint."""

from typing import NamedTuple

import numpy as np

from mjxctrl.physics.engine.collision.parameters import contact_parameters
from mjxctrl.physics.engine.constraints import general
from mjxctrl.physics.engine.constraints.contacts import ContactRows, contact_rows
from mjxctrl.physics.engine.constraints.friction import FrictionRows, friction_rows
from mjxctrl.physics.engine.constraints.general import GeneralRows
from mjxctrl.physics.engine.constraints.limits import LimitRows, limit_rows
from mjxctrl.physics.engine.constraints.rows import Group, Rows
from mjxctrl.physics.engine.math import dense_vectors as vec
from mjxctrl.physics.engine.math.arrays import pick
from mjxctrl.physics.engine.model import Model, may_be_nonzero
from mjxctrl.physics.engine.smooth.jacobians import contact_bodies
from mjxctrl.physics.engine.types import Bias, ContactForces, Contacts, Motion, stage
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.pairs import Pairs


class Constraints(NamedTuple):
    """A group is None if the model can never have such a row."""

    limits: list[Group[LimitRows]]
    friction: Group[FrictionRows] | None
    general: Group[GeneralRows] | None
    contacts: Group[ContactRows] | None
    general_kinds: np.ndarray

    @property
    def groups(self) -> list[Group[Rows]]:
        return [x for x in (*self.limits, self.friction, self.general, self.contacts) if x]


@stage
def make_constraint(
    m: Model, motion: Motion, bias: Bias, pairs: Pairs, contacts: Contacts | None
) -> Constraints:
    blocks = general.blocks(m, motion, bias)
    return Constraints(
        limit_rows(m, motion.state),
        friction_rows(m, motion.state),
        general.general_rows(m, motion, blocks),
        contact_rows(m, motion, pairs, contacts) if contacts else None,
        general.row_kinds(blocks) if blocks else np.zeros(0, str),
    )


def on_bodies(
    m: Model, pairs: Pairs, contacts: Contacts | None, force: Array | None
) -> ContactForces | None:
    """The contacts' forces less their adhesion, with the bodies that they act between."""
    if contacts is None or force is None:
        return None
    if may_be_nonzero(adhesion := contact_parameters(m, pairs).adhesion):
        pull = contacts.filled * pick(adhesion, contacts.pair)
        force = force - vec.scale(np.eye(force.shape[1], 1), pull)
    return ContactForces(force, *contact_bodies(m, pairs, contacts.pair))
