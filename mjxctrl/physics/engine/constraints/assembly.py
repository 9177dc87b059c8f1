"""All of a model's constraints: C's mj_makeConstraint."""

from typing import NamedTuple

from mjxctrl.physics.engine.constraints.contacts import ContactRows, contact_bodies, contact_rows
from mjxctrl.physics.engine.constraints.general import GeneralRows
from mjxctrl.physics.engine.constraints.limits import LimitRows, limit_rows
from mjxctrl.physics.engine.constraints.rows import Group, Rows
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.types import ContactForces, Contacts, Motion, stage
from mjxctrl.physics.fields import Array
from mjxctrl.physics.model.pairs import Pairs


class Constraints(NamedTuple):
    """A group is None if the model can never have such a row."""

    limits: Group[LimitRows] | None
    general: Group[GeneralRows] | None
    contacts: Group[ContactRows] | None

    @property
    def groups(self) -> list[Group[Rows]]:
        return [group for group in self if group]


@stage
def make_constraint(
    m: Model,
    motion: Motion,
    general: Group[GeneralRows] | None,
    pairs: Pairs,
    contacts: Contacts | None,
) -> Constraints:
    return Constraints(
        limit_rows(m, motion.state),
        general,
        contact_rows(m, motion, pairs, contacts) if contacts else None,
    )


def on_bodies(
    m: Model, pairs: Pairs, contacts: Contacts | None, force: Array | None
) -> ContactForces | None:
    """The contacts' forces, with the bodies that they act between."""
    if contacts is None or force is None:
        return None
    return ContactForces(force, *contact_bodies(m, pairs, contacts.pair))
