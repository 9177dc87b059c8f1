"""A step's Jacobians, beside central differences of C MuJoCo."""

import copy

import jax
import jax.flatten_util
import mujoco
import numpy as np

from mjxctrl.physics.backends import make_backend
from mjxctrl.physics.fields import INPUTS
from mjxctrl.physics.model import conversion
from tests.in_numpy import in_numpy
from tests.support import quickly_compiled, stack

GIVEN, RESULTS, STEP = ("qpos", "qvel", "act", "ctrl"), ("qpos", "qvel", "act"), 1e-7


def converged(model):
    model = copy.copy(model)
    model.opt.tolerance, model.opt.ls_tolerance, model.opt.noslip_tolerance = 0, 1e-8, 0
    model.opt.iterations, model.opt.ls_iterations = 100, 50
    if not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_NATIVECCD:
        model.opt.ccd_tolerance, model.opt.ccd_iterations = 1e-14, 500
    return model


def jacobians(model, states, substeps, backend, mode, results=RESULTS, fields=(), **options):
    """(states, results, given and model `fields`). Backend "numpy" is `mjx`, uncompiled."""
    run, backend = (in_numpy, "mjx") if backend == "numpy" else (quickly_compiled, backend)
    engine = make_backend(backend, model, **options)
    inputs = stack([conversion.read_fields(x, INPUTS) for x in states])

    def of_one(inputs):
        given = [inputs[x] for x in GIVEN], [getattr(model, x) for x in fields]
        start, unflatten = jax.flatten_util.ravel_pytree(given)

        def step(flat):
            state, written = (
                dict(zip(*x, strict=True))
                for x in zip((GIVEN, fields), unflatten(flat), strict=True)
            )
            after = engine.step(inputs | state, written, substeps)
            return jax.numpy.concatenate([after[x] for x in results])

        return mode(step)(start)

    return np.asarray(run(jax.vmap(of_one))(inputs))


def in_c(model, state, substeps, results=RESULTS, fields=()):
    """The Jacobian, and whether any contact or constraint came or went among the differences."""
    model, data, columns, histories = copy.copy(model), copy.copy(state), [], set()
    conversion.prepare_for_overrides(model, fields)

    def stepped(values, i, change):
        for name in INPUTS:
            setattr(data, name, getattr(state, name))
        before, history = values.flat[i], []
        values.flat[i] += change
        for _ in range(substeps):
            mujoco.mj_step(model, data)
            history += [data.contact.geom.tobytes(), data.efc_state.tobytes()]
        mujoco.mj_step1(model, data)
        histories.add(tuple(history))
        after = np.concatenate([getattr(data, x) for x in results])
        values.flat[i] = before
        return after

    for values in [getattr(data, x) for x in GIVEN] + [getattr(model, x) for x in fields]:
        for i in range(values.size):
            columns.append((stepped(values, i, STEP) - stepped(values, i, -STEP)) / (2 * STEP))
    return np.transpose(columns), len(histories) > 1


def errors(ours, theirs):
    """For each state, the largest error over 1 plus the largest entry."""
    return np.abs(ours - theirs).max((1, 2)) / (1 + np.abs(theirs).max((1, 2)))
