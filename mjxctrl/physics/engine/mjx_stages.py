"""Runs a stage of MJX's own on our records."""

from collections.abc import Callable

import jax
from mujoco import mjx

from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.types import Poses, State, Tendons, Velocities
from mjxctrl.physics.fields import Array, Fields
from mjxctrl.physics.model import conversion

_FIELDS = frozenset(f.name for f in (*mjx.Data.fields(), *mjx.DataJAX.fields()))


def run_mjx(
    m: Model,
    function: Callable[[mjx.Model, mjx.Data], mjx.Data],
    inputs: tuple[object, ...],
    *results: str,
    **more: Array,
) -> list[Array]:
    """These `results`, of an `mjx.Data` with the fields of the records in `inputs` and `more`."""

    def run(fields: Fields, overrides: Fields) -> list[Array]:
        model = conversion.with_overrides(m.mjx_model(), overrides)
        data = function(model, conversion.sparse_mjx_data(fields))
        return [conversion.data_field(data, name) for name in results]

    return jax.vmap(run, in_axes=-1, out_axes=-1)(fields_of(inputs) | more, m.overrides)


def fields_of(records: tuple[object, ...]) -> Fields:
    """Those that `mjx.Data` has too, of these records and of the records in them."""
    fields: Fields = {}
    for record in records:
        for name, value in record._asdict().items():  # type: ignore[attr-defined]
            if isinstance(value, State | Poses | Velocities | Tendons):
                fields |= fields_of((value,))
            elif name in _FIELDS:
                fields[name] = value
    return fields
