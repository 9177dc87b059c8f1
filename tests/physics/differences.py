"""A step's Jacobians, beside central differences of C MuJoCo."""

import copy

import jax
import jax.flatten_util
import mujoco
import numpy as np

from mjxctrl.physics.backends import make_backend
from mjxctrl.physics.fields import INPUTS
from mjxctrl.physics.model import constants, conversion
from mjxctrl.physics.model.shapes import CYLINDER, ELLIPSOID, MESH
from mjxctrl.physics.model.tree import Tree
from tests.in_numpy import in_numpy
from tests.support import quickly_compiled, stack

GIVEN, RESULTS = ("qpos", "qvel", "act", "ctrl"), ("qpos", "qvel", "act")
SIZES = (1e-7, 1e-8, 1e-6, 1e-5, 1e-4, 1e-3)
CHANGE, SEARCH = "a change of contacts", "a search"
SEARCHED = {ELLIPSOID, CYLINDER, MESH}


def converged(model):
    model = copy.copy(model)
    model.opt.tolerance, model.opt.ls_tolerance, model.opt.noslip_tolerance = 0, 1e-8, 0
    model.opt.iterations, model.opt.ls_iterations = 100, 50
    if not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_NATIVECCD:
        model.opt.ccd_tolerance, model.opt.ccd_iterations = 1e-14, 500
    return model


def weights(count):
    """Of the results, in the sum whose gradient is taken."""
    return np.cos(np.arange(count))


def gradient(function):
    return jax.grad(lambda x: (y := function(x)) @ weights(len(y)))


class Step:
    """Of `substeps` from each state, by the state, the controls and the model's `fields`."""

    def __init__(self, model, states, substeps=1, results=RESULTS, fields=(), slots=None):
        self.model, self.states, self.substeps = model, states, substeps
        self.results, self.fields, self.slots = results, fields, slots

    def ours(self, backend, mode=jax.jacfwd):
        """For each state. Backend "numpy" is `mjx`, uncompiled."""
        run, backend = (in_numpy, "mjx") if backend == "numpy" else (quickly_compiled, backend)
        engine = make_backend(backend, self.model, contact_slots=self.slots)

        def of_one(inputs):
            given = {x: inputs[x] for x in GIVEN}, {x: getattr(self.model, x) for x in self.fields}
            start, unflatten = jax.flatten_util.ravel_pytree(given)

            def step(flat):
                state, written = unflatten(flat)
                for name, values in list(written.items()):
                    written |= constants.following(self.model, name, values)
                after = engine.step(inputs | state, written, self.substeps)
                return jax.numpy.concatenate([after[x] for x in self.results])

            return mode(step)(start)

        inputs = stack([conversion.read_fields(x, INPUTS) for x in self.states])
        return np.asarray(run(jax.vmap(of_one))(inputs))

    def against_c(self, jacobians, bound):
        """For each state, the error against C's differences, and the cause of one above the bound.

        Their size is the best of a few. C's search for a contact on a curved geom is exact only to
        the square root of the precision. That is the cause if C's differences at half the size
        are about as far from C's as ours are.
        """
        found = []
        for state, jacobian in zip(self.states, jacobians, strict=True):
            tries = []
            for size in SIZES:
                in_c, histories = self._differences(state, size)
                tries.append((*errors([jacobian], [in_c]), size, in_c, histories))
                if tries[-1][0] < bound:
                    break
            error, size, in_c, histories = min(tries, key=lambda x: x[0])
            cause = CHANGE if len(tries[0][3]) > 1 else ""
            if not cause and any(map(self._is_searched, histories)):
                noise = errors([self._differences(state, size / 2)[0]], [in_c])
                cause = SEARCH if error < max(3 * noise, bound) else ""
            found.append((error, cause))
        return map(np.array, zip(*found, strict=True))

    def _is_searched(self, history):
        types = self.model.geom_type[np.frombuffer(b"".join(history[::2]), np.int32)]
        return any(0 not in x and SEARCHED.intersection(x) for x in types.reshape(-1, 2).tolist())

    def _differences(self, state, size):
        """The Jacobian, and the different courses that the contacts and constraints took."""
        model, data, histories = copy.copy(self.model), copy.copy(state), set()
        conversion.prepare_for_overrides(model, self.fields)
        subtree, places = Tree(model).subtree, {}

        def stepped(values, i, change):
            for name in INPUTS:
                setattr(data, name, getattr(state, name))
            before, history = values.flat[i], []
            values.flat[i] += change
            model.body_subtreemass = subtree @ model.body_mass
            for _ in range(self.substeps):
                mujoco.mj_step(model, data)
                first = places.setdefault(data.time, pos := data.contact.pos.copy())
                has_jumped = first.shape != pos.shape or (np.abs(first - pos) > 1e4 * size).any()
                history += [data.contact.geom.tobytes(), (data.efc_state.tobytes(), has_jumped)]
            mujoco.mj_step1(model, data)
            histories.add(tuple(history))
            after = np.concatenate([getattr(data, x) for x in self.results])
            values.flat[i] = before
            return after

        given = [getattr(data, x) for x in sorted(GIVEN)]  # As JAX orders a dict.
        given += [getattr(model, x) for x in sorted(self.fields)]
        columns = [
            (stepped(values, i, size) - stepped(values, i, -size)) / (2 * size)
            for values in given
            for i in range(values.size)
        ]
        return np.transpose(columns), histories


def errors(ours, theirs):
    """For each state, the largest error over 1 plus the largest entry."""
    ours, theirs = (np.reshape(x, (len(x), -1)) for x in (ours, theirs))
    return np.abs(ours - theirs).max(1) / (1 + np.abs(theirs).max(1))
