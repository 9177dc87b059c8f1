"""One timestep of a backend beside C MuJoCo's, from given states, field by field."""

import jax
import mujoco
import numpy as np

from mjxctrl.physics.backends import make_backend
from mjxctrl.physics.fields import EXTRA, INPUTS
from mjxctrl.physics.model import conversion
from tests.in_numpy import in_numpy
from tests.support import quickly_compiled, stack

SLOTS = 32


def step(model, states, backend, overrides=(), extra_fields=EXTRA, slots=SLOTS, **options):
    """Every field that it computes from each `MjData`. Backend "numpy" is `mjx`, uncompiled."""
    run, backend = (in_numpy, "mjx") if backend == "numpy" else (quickly_compiled, backend)
    engine = make_backend(backend, model, contact_slots=slots, extra_fields=extra_fields, **options)
    inputs = stack([conversion.read_fields(x, INPUTS) | engine.own_fields(x) for x in states])
    step = jax.vmap(lambda x, overrides: engine.step(x, overrides, 1), (0, None))
    return jax.device_get(run(step)(inputs, dict(overrides)))


def differences(model, ours, theirs):
    """By field, for each state: the largest error, over 1 plus the field's largest number.

    Each sensor is a field of its own, but those of forces share one scale.
    """
    errors = {}
    for name in (ours.keys() & theirs.keys()) - {"most_contacts", "sensordata"}:
        a, b = ours[name], theirs[name]
        if name.startswith("contact_"):
            a, b = (x[:, : min(a.shape[1], b.shape[1])] for x in (a, b))
        errors[name] = _largest(a.astype(float) - b) / (1 + _largest(b))
    of_forces = model.sensor_needstage == int(mujoco.mjtStage.mjSTAGE_ACC)
    scale = _largest(theirs["sensordata"][:, np.repeat(of_forces, model.sensor_dim)])
    scale = np.maximum(scale, _largest(theirs["qacc"]))
    for i, (start, size) in enumerate(zip(model.sensor_adr, model.sensor_dim, strict=True)):
        a, b = (x["sensordata"][:, start : start + size] for x in (ours, theirs))
        name = f"sensor {i} {mujoco.mjtSensor(model.sensor_type[i]).name}"
        errors[name] = _largest(a - b) / (1 + (scale if of_forces[i] else _largest(b)))
    return errors


def above(errors, bound):
    """The fields with a larger error: the worst, and in how many states."""
    return {
        name: f"{x.max():.0e} in {np.sum(x > bound)}"
        for name, x in sorted(errors.items())
        if (x > bound).any()
    }


def _largest(values):
    largest = np.abs(values).reshape(len(values), np.size(values) // len(values)).max(1, initial=0)
    return np.where(np.isnan(largest), np.inf, largest)
