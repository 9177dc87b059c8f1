"""The model features that the `mjx` backend lacks. A model that has one is refused by name."""

import enum
from collections.abc import Callable, Iterable, Iterator

import mujoco
import numpy as np
from jax.typing import ArrayLike
from mujoco import mjx

from mjxctrl import errors
from mjxctrl.errors import SingleContactWarning, UsageError
from mjxctrl.physics.engine.sensors.readings import OURS, unsupported
from mjxctrl.physics.model.pairs import Pairs
from mjxctrl.physics.model.shapes import BOX, CAPSULE, CYLINDER, HFIELD, MESH
from mjxctrl.physics.model.tree import Tree

_SENSOR, _INTEGRATOR, _DISABLE = mujoco.mjtSensor, mujoco.mjtIntegrator, mujoco.mjtDisableBit
_HARMLESS_FLAGS = ("ENERGY", "FWDINV", "INVDISCRETE")  # They leave the motion as it is.
_ENOUGH_ITERATIONS = 20  # With 10, C's solver stops short on a dexterous hand.
_SINGULAR = 1e10  # A dof's inertia with the others held, over that with them free.

Gap = tuple[str, ArrayLike, str]
"""A kind of element (or "option"), which of them have the feature, and the feature."""


def check_model(model: mujoco.MjModel, *, tuned: bool) -> None:
    _refuse(model, _common_gaps(model), 'backend="mujoco"')
    if tuned:
        _refuse(model, _tuned_gaps(model), 'backend="mujoco"')
        _warn_of_few_iterations(model)
    else:
        _refuse(model, _stock_gaps(model), 'tuned=True or backend="mujoco"')


def warn_of_single_contacts(model: mujoco.MjModel, pairs: Pairs) -> None:
    def warn(which: np.ndarray, difference: str) -> None:
        if which.any():
            a, b = (
                model.geom(ids[which.argmax()]).name or int(ids[which.argmax()])
                for ids in (pairs.first, pairs.second)
            )
            errors.warn(f"Geoms {a!r} and {b!r} {difference}", SingleContactWarning)

    first, second = model.geom_type[pairs.first], model.geom_type[pairs.second]
    warn(
        first == HFIELD,
        "may touch at other points on the mjx backend than in C, because one is a heightfield. "
        'Use backend="mujoco" for the same contacts.',
    )
    if not model.opt.disableflags & (
        int(_DISABLE.mjDSBL_MULTICCD) | int(_DISABLE.mjDSBL_NATIVECCD)
    ):
        straight = [CAPSULE, CYLINDER, BOX, MESH]
        has_own_collider = np.isin(first, [CAPSULE, BOX]) & np.isin(second, [CAPSULE, BOX])
        warn(
            np.isin(first, straight) & np.isin(second, straight) & ~has_own_collider,
            "touch at one point on the mjx backend, and at up to four in C. "
            'Use backend="mujoco", or disable the multiccd flag so that the two agree.',
        )


def _warn_of_few_iterations(model: mujoco.MjModel) -> None:
    iterations, ls_iterations = model.opt.iterations, model.opt.ls_iterations
    if min(iterations, ls_iterations) < _ENOUGH_ITERATIONS:
        errors.warn(
            f"The model has iterations={iterations} and ls_iterations={ls_iterations}, which may "
            f'stop C\'s solver early, but the mjx backend always converges. Use backend="mujoco", '
            f"or raise both to {_ENOUGH_ITERATIONS} or more so that the two agree."
        )


def _refuse(model: mujoco.MjModel, gaps: Iterator[Gap], remedy: str) -> None:
    for kind, which, feature in gaps:
        if np.any(which):
            index = int(np.argwhere(np.atleast_1d(which))[0, 0])
            name = mujoco.mj_id2name(model, mujoco.mju_str2Type(kind), index)
            element = "The model" if kind == "option" else f"{kind.capitalize()} {name or index!r}"
            raise UsageError(
                f"{element} has {feature}, which this backend cannot simulate. Use {remedy}."
            )


def _common_gaps(m: mujoco.MjModel) -> Iterator[Gap]:
    yield "option", m.nv == 0, "no joints"
    yield "option", m.nplugin, "a plugin"
    yield "flex", np.ones(m.nflex), "a deformable shape"
    for name, flag in mujoco.mjtEnableBit.__members__.items():
        if name.startswith("mjENBL_") and name[7:] not in _HARMLESS_FLAGS:
            yield "option", m.opt.enableflags & int(flag), f"the {name[7:].lower()} flag"
    for integrator in (_INTEGRATOR.mjINT_IMPLICIT, _INTEGRATOR.mjINT_DISCRETE):
        yield (
            "option",
            m.opt.integrator == int(integrator),
            f"the {integrator.name[6:].lower()} integrator",
        )
    yield "option", m.opt.disableactuator, "disabled actuator groups"

    in_fluid = m.opt.density > 0 or m.opt.viscosity > 0
    yield "geom", in_fluid * m.geom_fluid[:, 0], "the ellipsoid fluid model"
    yield "geom", m.geom_surfacevel, "a surface velocity"
    yield "geom", m.geom_adhesion, "adhesion"
    yield "geom", (m.geom_type > MESH) * (m.geom_contype | m.geom_conaffinity), "an SDF shape"
    yield "pair", m.pair_adhesion, "adhesion"
    yield "joint", m.jnt_stiffnesspoly, "polynomial stiffness"
    yield (
        "joint",
        np.isin(range(m.njnt), m.dof_jntid[m.dof_dampingpoly.any(1)]),
        "polynomial damping",
    )
    redundant = np.isin(range(m.njnt), m.dof_jntid[m.dof_M0 * m.dof_invweight0 > _SINGULAR])
    yield "joint", redundant, "a motion that other joints repeat, and so a singular inertia"
    yield "joint", m.jnt_plasticadr >= 0, "a spring that yields"
    yield "tendon", m.tendon_stiffnesspoly, "polynomial stiffness"
    yield "tendon", m.tendon_dampingpoly, "polynomial damping"
    yield "tendon", m.tendon_plasticadr >= 0, "a spring that yields"
    yield "actuator", m.actuator_actearly, "actearly"
    yield (
        "actuator",
        (m.actuator_ctrlnum != 1) | (m.actuator_outnum != 1),
        "several inputs or outputs",
    )
    yield (
        "actuator",
        np.column_stack([m.actuator_damping, m.actuator_dampingpoly]),
        "its own damping",
    )
    yield "actuator", m.actuator_armature, "its own armature"
    yield "actuator", m.actuator_history[:, 0], "a delay or history"
    yield (
        "sensor",
        np.column_stack([m.sensor_history[:, 0], m.sensor_interval]),
        "a delay, history or interval",
    )

    yield from _unknown_types("actuator", m.actuator_trntype, mjx.TrnType, mujoco.mjtTrn)
    yield from _unknown_types("actuator", m.actuator_dyntype, mjx.DynType, mujoco.mjtDyn)
    yield from _unknown_types("actuator", m.actuator_gaintype, mjx.GainType, mujoco.mjtGain)
    yield from _unknown_types("actuator", m.actuator_biastype, mjx.BiasType, mujoco.mjtBias)
    yield from _unknown_types("equality", m.eq_type, mjx.EqType, mujoco.mjtEq)
    ties_bodies = np.isin(m.eq_type, [mjx.EqType.CONNECT, mjx.EqType.WELD])
    yield "equality", ties_bodies, "a connect or weld, whose reference acceleration MJX gets wrong"
    yield from _unknown_types("sensor", m.sensor_type, [*mjx.SensorType, *OURS], _SENSOR)
    is_site_distance = (m.sensor_objtype == int(mujoco.mjtObj.mjOBJ_SITE)) & (
        m.sensor_intprm[:, 0] == 1
    )
    yield "sensor", _is(m, "RANGEFINDER") & ~is_site_distance, "more than one distance to report"

    if m.opt.integrator == int(_INTEGRATOR.mjINT_IMPLICITFAST):
        tree = Tree(m)
        alone = tree.is_free & (tree.moves[:, m.jnt_dofadr].T @ m.body_dofnum == 6)
        yield "joint", alone, "a lone free body under implicitfast, whose spin is implicit in C"
        yield "option", in_fluid, "a fluid under implicitfast"
        any_limit = (
            m.actuator_forcelimited | m.jnt_actfrclimited.any() | m.tendon_actfrclimited.any()
        )
        feels_speed = (m.actuator_gainprm[:, 2] != 0) | (m.actuator_biasprm[:, 2] != 0)
        yield "actuator", any_limit & feels_speed, "damping and a force limit under implicitfast"


def _tuned_gaps(m: mujoco.MjModel) -> Iterator[Gap]:
    yield "option", m.opt.solmix != int(mujoco.mjtSolMix.mjSOLMIX_AVERAGE), 'solmix="series"'
    yield "pair", m.pair_solreffriction, "solreffriction"
    yield "tendon", m.tendon_capnum, "capstan friction"
    yield from _unknown_types("sensor", m.sensor_type, m.sensor_type[~unsupported(m)], _SENSOR)
    yield (
        "geom",
        _is(m, "RANGEFINDER").any() & (m.geom_type >= MESH),
        "a mesh in a rangefinder's sight",
    )
    touched = np.isin(range(m.nsite), m.sensor_objid[_is(m, "TOUCH")])
    yield "site", touched & (m.site_type >= MESH), "a mesh as a touch zone"
    if _is(m, "FORCE", "TORQUE").any():
        pulls = "forces on bodies that a force or torque sensor would have to feel"
        yield "tendon", m.tendon_type == int(mujoco.mjtTendon.mjTENDON_SPATIAL), pulls


def _stock_gaps(m: mujoco.MjModel) -> Iterator[Gap]:
    yield "option", m.opt.noslip_iterations, "noslip iterations"
    unseen = _is(m, "RANGEFINDER").any() & np.isin(m.geom_type, [HFIELD, CYLINDER])
    yield "geom", unseen, "a heightfield or cylinder in a rangefinder's sight"


def _is(m: mujoco.MjModel, *sensor_types: str) -> np.ndarray:
    return np.isin(
        m.sensor_type, [int(getattr(_SENSOR, f"mjSENS_{name}")) for name in sensor_types]
    )


def _unknown_types(
    kind: str, types: np.ndarray, known: Iterable[int], names: Callable[[int], enum.Enum]
) -> Iterator[Gap]:
    for value in np.setdiff1d(types, list(known)):
        yield kind, types == value, f"the type {names(int(value)).name}"
