"""One step against C in float64, on small models that have all that the built-in tasks use.

Each model's states are moments of C's own simulation, so its contacts are as shallow as real ones.
"""

import contextlib
import copy
import functools

import mujoco
import numpy as np
import pytest

import mjxctrl
from mjxctrl import registry
from mjxctrl.composer.environment import compiled_task
from mjxctrl.physics.fields import INPUTS, OUTPUTS
from mjxctrl.physics.transforms.platforms import as_on_accelerator
from tests.physics import mechanisms, test_colliders
from tests.support import (
    BATCH,
    XmlTask,
    moved_to,
    quick_only,
    quickly_compiled,
    relative_error,
    stack,
)

pytestmark = pytest.mark.filterwarnings("ignore::mjxctrl.errors.SingleContactWarning")

EXACT = 'tolerance="0" noslip_tolerance="0" ccd_tolerance="1e-14" ccd_iterations="500"'

FRAME_SENSORS = "framepos framequat framexaxis frameyaxis framelinvel frameangvel".split()
SENSORS = "".join(
    [f'<{x} objtype="site" objname="nose"/>' for x in FRAME_SENSORS]
    + [f'<{x} site="nose"/>' for x in "accelerometer velocimeter gyro force torque touch".split()]
    + [f'<{x} body="head"/>' for x in ("subtreecom", "subtreelinvel", "subtreeangmom")]
    + ['<jointpos joint="0"/><jointvel joint="0"/><tendonvel tendon="even"/>']
    + ['<rangefinder site="nose"/>']
)


def worm(links, option, flags=""):
    """A chain on a slope, with every condim, actuator and sensor, and coupled joints."""
    condims = [3, 1, 4, 6]
    chain = "".join(
        f"""<body name="link{i}" pos="0.12 0 0">
          <joint name="{i}" axis="{i % 3 // 2} {i % 2} {1 - i % 2}" range="-15 15" damping="0.05"
            stiffness="0.1" armature="0.01" frictionloss="{0.02 * (i == 1)}"/>
          <geom type="capsule" size="0.04" fromto="0 0 0 0.12 0 0" condim="{condims[i % 4]}"
            priority="1" friction="0.6 0.02 0.01" margin="{0.002 * (i == 2)}"
            gap="{0.001 * (i == 2)}" contype="{int(i < 4)}" conaffinity="0"
            mass="{0.5 if i < 4 else 0.002}"/>"""
        for i in range(links)
    )
    return f"""
    <mujoco><option timestep="0.004" {EXACT} {option}><flag {flags}/></option>
      <worldbody><geom type="plane" size="9 9 1" euler="0 3 0"/>
        <body name="stone" mocap="true" pos="0 0.1 0.03"><geom size="0.065"/></body>
        <body pos="0 -1 0.05"><joint type="slide"/><geom size="0.05"/></body>
        <body name="head" pos="0 0 0.04"><freejoint/><geom size="0.04" conaffinity="0"/>
          <site name="nose" size="0.07" zaxis="0 1 -1"/>{chain}{"</body>" * links}
        </body>
      </worldbody>
      <contact><exclude body1="stone" body2="link0"/></contact>
      <tendon>
        <fixed name="even" stiffness="1">
          <joint joint="0" coef="1"/><joint joint="2" coef="1"/></fixed>
        <fixed name="odd"><joint joint="1" coef="1"/><joint joint="3" coef="-0.5"/></fixed>
      </tendon>
      <equality><tendon tendon1="odd" solimp="0.9 0.95 0.01"/></equality>
      <actuator><motor joint="0" ctrlrange="-0.5 0.5"/>
        <position joint="3" kp="5" forcerange="-1 1"/>
        <general tendon="even" dyntype="filter" dynprm="0.05"/></actuator>
      <sensor>{SENSORS}</sensor>
    </mujoco>"""


LEASH = f"""
<mujoco><option {EXACT} density="1000" viscosity="0.05"/>
  <worldbody><site name="post"/>
    <body pos="0.2 0 -0.22"><freejoint/><geom type="box" size="0.05 0.1 0.02" density="9000"/>
      <site name="ring" pos="0 0.02 0"/></body>
  </worldbody>
  <tendon><spatial range="0 0.3" stiffness="5">
    <site site="post"/><site site="ring"/></spatial></tendon>
</mujoco>"""


def dropped(ground, shapes, option="", flags='multiccd="disable"'):
    """Shapes that fall on the ground, each apart from the others."""
    bodies = "".join(
        f"""<body pos="{0.6 * (i % 3 - 1)} {0.6 * (i // 3)} 0.3" euler="{20 + i} 30 {40 * i}">
          <freejoint/><geom {test_colliders.SHAPES[x]} conaffinity="0"/></body>"""
        for i, x in enumerate(shapes.split())
    )
    heights = " ".join(map(str, np.random.default_rng(0).random(81)))
    return f"""
    <mujoco><option timestep="0.004" {EXACT} {option}><flag {flags}/></option>
      <asset><hfield name="hills" nrow="9" ncol="9" size="3 3 0.08 0.5" elevation="{heights}"/>
        {test_colliders.MESHES}</asset>
      <worldbody><geom {ground}/>{bodies}</worldbody>
    </mujoco>"""


SLAB = 'type="box" size="3 3 0.2" pos="0 0 -0.2"'
NOSLIP, ELLIPTIC = 'noslip_iterations="4"', 'cone="elliptic" impratio="2"'
MODELS = {
    "on a leash, in a fluid": LEASH,
    "pyramidal": worm(4, "", 'energy="enable"'),
    "pyramidal, noslip, 18 dofs": worm(11, NOSLIP),
    "elliptic, RK4": worm(4, f'{ELLIPTIC} integrator="RK4"'),
    "elliptic, noslip, 34 dofs": worm(27, f"{ELLIPTIC} {NOSLIP}"),
    "no contacts": worm(4, "", 'contact="disable" gravity="disable"'),
    "no constraints": worm(4, "", 'constraint="disable"'),
    "on a plane": dropped('type="plane" size="3 3 1"', "ellipsoid cylinder box pebble"),
    "on a box": dropped(SLAB, "sphere capsule box"),
    "on a box, by search": dropped(SLAB, "ellipsoid"),
    "on a box, by portal": dropped(
        SLAB, "cylinder pebble mesh", f"{ELLIPTIC} {NOSLIP}", 'nativeccd="disable"'
    ).replace("1e-14", "1e-6"),
    "on terrain": dropped('type="hfield" hfield="hills"', "sphere capsule ellipsoid"),
}
# Newton's method ends less exactly in an elliptic cone. A search gives a normal only to the square
# root of the precision.
BOUNDS = {
    "elliptic, RK4": 2e-7,
    "elliptic, noslip, 34 dofs": 2e-7,
    "on a box": 4e-11,
    "on a box, by portal": 2e-9,
    "on a box, by search": 2e-4,
    "on terrain": 2e-4,
}
ON_ACCELERATORS = ["pyramidal, noslip, 18 dofs", "on a plane", "on a box, by portal"]


def moments(model):
    """Every few steps of two runs under random controls."""
    rng = np.random.default_rng(0)
    for _ in range(2):
        data = mujoco.MjData(model)
        data.qvel[:] = 0.3 * rng.normal(size=model.nv)
        mujoco.mj_step(model, data, 30)
        for _ in range(BATCH // 2):
            data.ctrl[:] = rng.normal(size=model.nu)
            mujoco.mj_step(model, data, 5)
            yield copy.copy(data)


def errors_against_c(xml, backend="mjx"):
    """For each moment, the largest error of any carried field after two substeps."""
    theirs = mjxctrl.Env(XmlTask(xml), backend="mujoco")
    ours, model = (
        mjxctrl.Env(XmlTask(xml), backend=backend, contact_slots=24),
        compiled_task(theirs).backend.mj_model,
    )
    states = stack([theirs.from_mujoco(model, data)[0] for data in moments(model)])
    actual = quickly_compiled(lambda x: x.physics.step(2))(moved_to(ours, states))
    expected = states.physics.step(2)
    assert not (actual.status | expected.status).any()
    fields = [[getattr(x.data, name) for x in (actual, expected)] for name in INPUTS + OUTPUTS]
    return np.max([relative_error(*pair) for pair in fields], 0)


@pytest.mark.parametrize(
    ("model", "platform"),
    [(x, "cpu") for x in MODELS] + [(x, "accelerator") for x in ON_ACCELERATORS],
)
def test_a_step_matches_c(model, platform, float64):
    with as_on_accelerator() if platform == "accelerator" else contextlib.nullcontext():
        errors = errors_against_c(MODELS[model])
    assert 0 < errors.max() < BOUNDS.get(model, 1e-11)


@pytest.mark.parametrize("model", quick_only(MODELS, ["pyramidal, noslip, 18 dofs"]))
def test_a_step_on_the_kernel_backend_matches_c(model, float64):
    assert 0 < errors_against_c(MODELS[model], "kernel").max() < BOUNDS.get(model, 1e-11)


@functools.cache
def built_in_models():
    """A task's vision twin has the same model."""
    return [registry.spec(x).compile() for x in mjxctrl.names() if not x.endswith("_vision")]


@pytest.mark.xdist_group("built-in models")
def test_these_models_use_every_mechanism_that_a_task_has():
    used = set()
    for xml in MODELS.values():
        model = mujoco.MjModel.from_xml_string(xml)
        used |= mechanisms.of_model(model).union(
            *(mechanisms.at_work(model, x) for x in moments(model))
        )
    needed = set().union(
        *(mechanisms.of_model(x) | mechanisms.of_rows(x) for x in built_in_models())
    )
    assert needed - used == set()


@pytest.mark.xdist_group("built-in models")
def test_every_collider_that_a_task_has_is_tested():
    needed = set().union(*map(mechanisms.colliders, built_in_models()))
    tested = set().union(*map(mechanisms.colliders, test_colliders.scenes()))
    assert needed - tested == set()
