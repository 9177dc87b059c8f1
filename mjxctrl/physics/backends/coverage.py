"""The model features that the `mjx` backend lacks. A model that has any is refused by name."""

import enum
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import mujoco
import numpy as np
from jax.typing import ArrayLike
from mujoco import mjx

from mjxctrl import errors
from mjxctrl.errors import SingleContactWarning, UsageError
from mjxctrl.physics.backends.known_fields import unknown_fields
from mjxctrl.physics.engine.sensors import readings
from mjxctrl.physics.model.pairs import Pairs
from mjxctrl.physics.model.shapes import CYLINDER, HFIELD, MESH
from mjxctrl.physics.model.tree import Tree

_SENSOR, _INTEGRATOR, _TRN = mujoco.mjtSensor, mujoco.mjtIntegrator, mujoco.mjtTrn
_HARMLESS_FLAGS = ("ENERGY", "FWDINV", "INVDISCRETE")  # They leave the motion as it is.
_DISABLE_FLAGS = 20  # So many, up to multiccd, are honoured.
_ENOUGH_ITERATIONS = 20  # With 10, C's solver stops short on a dexterous hand.
_SINGULAR = 1e10  # A dof's inertia with the others held, over that with them free.
_NAMED = 3  # Elements that a refusal names for each cause.
_NAMES = {
    _INTEGRATOR: "EULER RK4 IMPLICIT IMPLICITFAST",
    _TRN: "JOINT JOINTINPARENT SLIDERCRANK TENDON SITE BODY",
    mujoco.mjtDyn: "NONE INTEGRATOR FILTER FILTEREXACT MUSCLE",
    mujoco.mjtGain: "FIXED AFFINE MUSCLE",
    mujoco.mjtBias: "NONE AFFINE MUSCLE",
    mujoco.mjtEq: "CONNECT WELD JOINT TENDON",
}
_KNOWN = {
    kind: [
        int(x) for name, x in kind.__members__.items() if name.partition("_")[2] in names.split()
    ]
    for kind, names in _NAMES.items()
}


class Gap(NamedTuple):
    kind: str  # Of element, or "option".
    which: ArrayLike  # Of those have the feature: a row for each.
    feature: str
    edit: str  # The smallest that would do.


def check_model(model: mujoco.MjModel, *, tuned: bool) -> None:
    gaps = [*_common_gaps(model), *(_tuned_gaps if tuned else _stock_gaps)(model)]
    if causes := [_describe(model, gap) for gap in gaps if np.any(gap.which)]:
        others = [*_common_gaps(model), *_tuned_gaps(model)]
        other = "" if any(np.any(gap.which) for gap in others) else "tuned=True or "
        remedy = (
            f'This backend cannot simulate that. Edit the model, or use {other}backend="mujoco".'
        )
        raise UsageError("\n".join([*causes, remedy]))
    if tuned:
        _warn_of_few_iterations(model)


def warn_of_heightfields(model: mujoco.MjModel, pairs: Pairs) -> None:
    for pair in np.flatnonzero(model.geom_type[pairs.first] == HFIELD)[:1]:
        a, b = (model.geom(x[pair]).name or int(x[pair]) for x in (pairs.first, pairs.second))
        errors.warn(
            f"Geoms {a!r} and {b!r} may touch at other points on the mjx backend than in C, "
            f'because one is a heightfield. Use backend="mujoco" for the same contacts.',
            SingleContactWarning,
        )


def _warn_of_few_iterations(model: mujoco.MjModel) -> None:
    iterations, ls_iterations = model.opt.iterations, model.opt.ls_iterations
    if min(iterations, ls_iterations) < _ENOUGH_ITERATIONS:
        errors.warn(
            f"The model has iterations={iterations} and ls_iterations={ls_iterations}, which may "
            f'stop C\'s solver early, but the mjx backend always converges. Use backend="mujoco", '
            f"or raise both to {_ENOUGH_ITERATIONS} or more so that the two agree."
        )


def _describe(model: mujoco.MjModel, gap: Gap) -> str:
    if gap.kind == "option":
        return f"The model has {gap.feature}. {gap.edit}."
    ids = np.unique(np.argwhere(gap.which)[:, 0]).tolist()
    kind = mujoco.mju_str2Type(gap.kind)
    first, *others = (repr(mujoco.mj_id2name(model, kind, i) or i) for i in ids[:_NAMED])
    others += [f"{len(ids) - _NAMED} more"] if ids[_NAMED:] else []
    also = f", as {'do' if ids[2:] else 'does'} {' and '.join(others)}" if others else ""
    return f"{gap.kind.capitalize()} {first} has {gap.feature}{also}. {gap.edit}."


def _common_gaps(m: mujoco.MjModel) -> Iterator[Gap]:
    yield Gap("option", m.nv == 0, "no joints", "Add one")
    yield Gap("option", m.nplugin, "a plugin", "Remove it")
    yield Gap("flex", np.ones(m.nflex), "a deformable shape", "Make it a rigid geom")
    for name in unknown_fields(m):
        yield Gap("option", True, f"a {name}, which is new in this MuJoCo", "Leave it unset")
    for name, flag in mujoco.mjtEnableBit.__members__.items():
        if name.startswith("mjENBL_") and name[7:] not in _HARMLESS_FLAGS:
            yield Gap(
                "option",
                m.opt.enableflags & int(flag),
                f"the {name[7:].lower()} flag",
                "Disable it",
            )
    new_flags = m.opt.disableflags >> _DISABLE_FLAGS
    yield Gap("option", new_flags, "a flag off that is new in this MuJoCo", "Enable it")
    name = _INTEGRATOR(m.opt.integrator).name[6:].lower()
    yield Gap(
        "option",
        m.opt.integrator not in _KNOWN[_INTEGRATOR],
        f"the {name} integrator",
        'Use "implicitfast"',
    )

    yield Gap("geom", m.geom_surfacevel, "a surface velocity", "Remove its surfacevel")
    is_sdf = (m.geom_type > MESH) * (m.geom_contype | m.geom_conaffinity)
    yield Gap("geom", is_sdf, "an SDF shape", 'Give it type="mesh"')
    repeats = _joints_of(m, m.dof_M0 * m.dof_invweight0 > _SINGULAR)
    singular = "a motion that other joints repeat, and so a singular inertia"
    yield Gap("joint", repeats, singular, "Give it an armature")
    yield Gap("joint", m.jnt_plasticadr >= 0, "a spring that yields", "Remove its springyield")
    yield Gap("tendon", m.tendon_plasticadr >= 0, "a spring that yields", "Remove its springyield")
    several = (m.actuator_ctrlnum != 1) | (m.actuator_outnum != 1) | (m.actuator_actnum > 1)
    yield Gap("actuator", several, "several inputs or outputs", "Use one actuator for each")
    yield Gap(
        "actuator", m.actuator_history[:, 0], "a delay or history", "Remove its delay and nsample"
    )
    is_delayed = np.column_stack([m.sensor_history[:, 0], m.sensor_interval])
    yield Gap("sensor", is_delayed, "a delay, history or interval", "Delay its Observable instead")

    yield from _unknown_types("actuator", m.actuator_dyntype, _KNOWN[mujoco.mjtDyn], mujoco.mjtDyn)
    yield from _unknown_types(
        "actuator", m.actuator_gaintype, _KNOWN[mujoco.mjtGain], mujoco.mjtGain
    )
    yield from _unknown_types(
        "actuator", m.actuator_biastype, _KNOWN[mujoco.mjtBias], mujoco.mjtBias
    )
    yield from _unknown_types("equality", m.eq_type, _KNOWN[mujoco.mjtEq], mujoco.mjtEq)
    from_site = (m.sensor_objtype == int(mujoco.mjtObj.mjOBJ_SITE)) & (m.sensor_intprm[:, 0] == 1)
    several = _is(m, "RANGEFINDER") & ~from_site
    yield Gap("sensor", several, "more than one distance to report", 'Use a site and data="dist"')


def _tuned_gaps(m: mujoco.MjModel) -> Iterator[Gap]:
    in_series = m.opt.solmix != int(mujoco.mjtSolMix.mjSOLMIX_AVERAGE)
    yield Gap("option", in_series, 'solmix="series"', 'Use "average"')
    yield Gap("tendon", m.tendon_capnum, "capstan friction", "Use frictionloss instead")
    yield from _unknown_types("actuator", m.actuator_trntype, _KNOWN[_TRN], _TRN)
    yield from _unknown_types("sensor", m.sensor_type, readings.KNOWN, _SENSOR)

    adheres = m.actuator_trntype == int(_TRN.mjTRN_BODY)
    feels_speed = (m.actuator_gainprm[:, 2] != 0) | (m.actuator_biasprm[:, 2] != 0)
    yield Gap(
        "actuator", adheres & feels_speed, "adhesion that depends on velocity", "Use <adhesion>"
    )
    watches_adhesion = _is(m, "ACTUATORVEL") & np.isin(m.sensor_objid, np.flatnonzero(adheres))
    yield Gap("sensor", watches_adhesion, "the velocity of an adhesion actuator", "Remove it")
    is_sdf = _is(m, "RANGEFINDER").any() & (m.geom_type > MESH)
    yield Gap("geom", is_sdf, "an SDF shape in a rangefinder's sight", 'Give it type="mesh"')
    has_zone = _is(m, "TOUCH", "CONTACT") & (m.sensor_objtype == int(mujoco.mjtObj.mjOBJ_SITE))
    is_mesh = np.isin(range(m.nsite), m.sensor_objid[has_zone]) & (m.site_type >= MESH)
    yield Gap("site", is_mesh, "a mesh as a sensor's zone", "Give it a primitive shape")


def _stock_gaps(m: mujoco.MjModel) -> Iterator[Gap]:
    """What MJX would ignore, or is known to get wrong."""
    remove, in_fluid = "Remove it", m.opt.density > 0 or m.opt.viscosity > 0
    yield Gap("option", m.opt.noslip_iterations, "noslip iterations", "Set them to 0")
    yield Gap("option", m.opt.disableactuator, "disabled actuator groups", "Remove those actuators")
    is_implicit = m.opt.integrator == int(_INTEGRATOR.mjINT_IMPLICIT)
    yield Gap("option", is_implicit, "the implicit integrator", 'Use "implicitfast"')
    unseen = _is(m, "RANGEFINDER").any() & np.isin(m.geom_type, [HFIELD, CYLINDER])
    yield Gap(
        "geom", unseen, "a heightfield or cylinder in a rangefinder's sight", "Remove the sensor"
    )
    yield Gap(
        "geom", in_fluid * m.geom_fluid[:, 0], "the ellipsoid fluid model", "Remove its fluidshape"
    )
    yield Gap("geom", m.geom_adhesion, "adhesion", remove)
    yield Gap("pair", m.pair_adhesion, "adhesion", remove)
    linear = "Keep only the linear term"
    yield Gap("joint", m.jnt_stiffnesspoly, "polynomial stiffness", linear)
    yield Gap("joint", _joints_of(m, m.dof_dampingpoly.any(1)), "polynomial damping", linear)
    yield Gap("tendon", m.tendon_stiffnesspoly, "polynomial stiffness", linear)
    yield Gap("tendon", m.tendon_dampingpoly, "polynomial damping", linear)
    yield Gap("actuator", m.actuator_actearly, "actearly", remove)
    damping = np.column_stack([m.actuator_damping, m.actuator_dampingpoly])
    yield Gap("actuator", damping, "its own damping", "Move it to the joint")
    yield Gap("actuator", m.actuator_armature, "its own armature", "Move it to the joint")
    ties_bodies = np.isin(m.eq_type, [mjx.EqType.CONNECT, mjx.EqType.WELD])
    yield Gap(
        "equality",
        ties_bodies,
        "a connect or weld, whose reference acceleration MJX gets wrong",
        remove,
    )
    yield from _unknown_types("actuator", m.actuator_trntype, mjx.TrnType, _TRN)
    yield from _unknown_types("sensor", m.sensor_type, mjx.SensorType, _SENSOR)

    if m.opt.integrator == int(_INTEGRATOR.mjINT_IMPLICITFAST):
        euler, lone = 'Use the "Euler" integrator', np.isin(range(m.nv), Tree(m).lone_free_dofs)
        spin = "a lone free body under implicitfast, whose spin is implicit in C"
        yield Gap("joint", _joints_of(m, lone), spin, euler)
        yield Gap("option", in_fluid, "a fluid under implicitfast", euler)
        limited = m.actuator_forcelimited | m.jnt_actfrclimited.any() | m.tendon_actfrclimited.any()
        feels_speed = (m.actuator_gainprm[:, 2] != 0) | (m.actuator_biasprm[:, 2] != 0)
        yield Gap(
            "actuator", limited & feels_speed, "damping and a force limit under implicitfast", euler
        )


def _joints_of(m: mujoco.MjModel, dofs: np.ndarray) -> np.ndarray:
    return np.isin(range(m.njnt), m.dof_jntid[dofs])


def _is(m: mujoco.MjModel, *sensor_types: str) -> np.ndarray:
    return np.isin(
        m.sensor_type, [int(getattr(_SENSOR, f"mjSENS_{name}")) for name in sensor_types]
    )


def _unknown_types(
    kind: str, types: np.ndarray, known: Iterable[int], names: Callable[[int], enum.Enum]
) -> Iterator[Gap]:
    for value in np.setdiff1d(types, list(known)):
        yield Gap(kind, types == value, f"the type {names(int(value)).name}", "Remove it")
