"""Each collider against C's, on random poses in which the geoms just overlap."""

import jax
import mujoco
import numpy as np
import pytest

from mjxctrl.physics.engine.collision.detection import Detector
from mjxctrl.physics.engine.model import Model
from mjxctrl.physics.engine.types import GeomPoses
from mjxctrl.physics.transforms.platforms import as_on_accelerator
from tests.in_numpy import in_numpy
from tests.support import quickly_compiled

POSES = 192
SHAPES = {
    "plane": 'type="plane" size="1 1 1"',
    "hfield": 'type="hfield" hfield="hills"',
    "sphere": 'size="0.1"',
    "capsule": 'type="capsule" size="0.06 0.18"',
    "ellipsoid": 'type="ellipsoid" size="0.2 0.13 0.09"',
    "cylinder": 'type="cylinder" size="0.12 0.15"',
    "box": 'type="box" size="0.1 0.16 0.13"',
    "mesh": 'type="mesh" mesh="wedge"',
    "pebble": 'type="mesh" mesh="pebble"',
}
PEBBLE = np.random.default_rng(0).normal(size=(70, 3))
PEBBLE *= [0.1, 0.15, 0.12] / np.linalg.norm(PEBBLE, axis=1, keepdims=True)
MESHES = f"""
    <mesh name="wedge" scale="0.3 0.2 0.2" vertex="0 0 0  1 0 0  0 1 0  1 1 0  0 0 1  0 1 1"/>
    <mesh name="pebble" vertex="{" ".join(map(str, PEBBLE.ravel()))}"/>"""


def scene(first, second, multiccd=False):
    model = mujoco.MjModel.from_xml_string(f"""
    <mujoco><option ccd_tolerance="1e-12" ccd_iterations="500"/>
      <asset><hfield name="hills" nrow="9" ncol="12" size="1.6 1.2 0.15 0.5"/>{MESHES}</asset>
      <worldbody><geom {SHAPES[first]} euler="10 20 30" pos="0.1 0.2 0.3"/>
        <body><freejoint/><geom {SHAPES[second]}/></body>
      </worldbody>
    </mujoco>""")
    model.hfield_data[:] = np.random.default_rng(0).random(model.nhfielddata)
    is_searched = (
        first not in ("plane", "hfield") and "mesh" in (first, second)
    ) or "cylinder" in (first, second)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MULTICCD) * (
        is_searched and not multiccd
    )
    return model


def touching_poses(model, rng):
    """Slides the second geom in until it first touches, and a little further."""
    for i in range(POSES):
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        frame, turn = data.geom_xmat[0].reshape(3, 3).copy(), rng.normal(size=4)
        if i % 2:  # Nearly flush, when there are several contacts.
            mujoco.mju_mulQuat(
                turn,
                model.geom_quat[0],
                rng.choice([0, 1, 1], 4) * [1, 0, 1, 0] + [1e-3, 0, 0, 0] + 0.01 * turn,
            )
        data.qpos[3:] = turn / np.linalg.norm(turn)
        is_ground = model.geom_type[0] < 2
        away = frame[:, 2] if is_ground else rng.normal(size=3)
        start = data.geom_xpos[0] + is_ground * frame[:, :2] @ rng.uniform(-0.8, 0.8, 2)

        def place(distance, data=data, start=start, away=away):
            data.qpos[:3] = start + distance * away / np.linalg.norm(away)
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            return data.ncon

        distance = next(x for x in np.arange(0.8, -0.5, -0.004) if place(x))
        place(distance - rng.uniform(0, 0.01))
        yield data


def poses_on_grid_points(model, rng):
    """Sinks a sphere into a point of the terrain's grid, from a slant."""
    heights, size = model.hfield("hills").data, model.hfield_size[0, :3]
    for _ in range(POSES):
        data, (row, column) = mujoco.MjData(model), rng.integers(1, np.array(heights.shape) - 1)
        across = 2 * np.array([column, row]) / (np.array(heights.shape[::-1]) - 1) - 1
        away = np.append(rng.normal(0, 0.4, 2), 1)
        away *= model.geom_size[1, 0] * rng.uniform(0.7, 1) / np.linalg.norm(away)
        mujoco.mj_kinematics(model, data)
        place = np.append(across, heights[row, column]) * size + away
        data.qpos[:3] = data.geom_xpos[0] + data.geom_xmat[0].reshape(3, 3) @ place
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        yield data


def in_lanes(poses):
    return GeomPoses(
        np.stack([x.geom_xpos for x in poses], -1),
        np.stack([x.geom_xmat.reshape(-1, 3, 3) for x in poses], -1),
    )


def mismatches(model, dtype, run=quickly_compiled, draw=touching_poses):
    """For each pose, the worst error of a depth, a position and a normal; inf if counts differ."""
    poses = list(draw(model, np.random.default_rng(0)))
    with jax.enable_x64(dtype == np.float64):
        detect = run(lambda lanes: Detector(model, 12).collision(Model.of(model, {}, None), lanes))
        found = jax.tree.map(np.asarray, detect(in_lanes(poses)))
    errors = np.full((POSES, 3), np.inf)
    for i, data in enumerate(poses):
        if found.found[i] == data.ncon:
            ours = np.linalg.norm(
                found.pos[: data.ncon, None, :, i] - data.contact.pos, axis=-1
            ).argmin(0)
            errors[i] = [
                np.abs(found.dist[ours, i] - data.contact.dist).max(),
                np.abs(found.pos[ours, :, i] - data.contact.pos).max(),
                np.abs(found.frame[ours, 0, :, i] - data.contact.frame[:, :3]).max(),
            ]
    return errors


def pairs(*names):
    return [name.split("-") for name in names]


def in_sweep(*names):
    return [pytest.param(*pair, marks=pytest.mark.sweep) for pair in pairs(*names)]


CLOSED_FORM = pairs(
    "plane-sphere", "plane-capsule", "plane-ellipsoid", "plane-cylinder", "plane-box", "plane-mesh",
    "plane-pebble", "sphere-sphere", "sphere-capsule", "capsule-capsule", "box-sphere",
    "box-capsule", "box-box",
)  # fmt: skip
SEARCHED = pairs(
    "ellipsoid-capsule", "ellipsoid-ellipsoid", "box-ellipsoid", "cylinder-sphere", "cylinder-box",
    "mesh-mesh", "ellipsoid-sphere", "cylinder-capsule", "cylinder-ellipsoid", "cylinder-cylinder",
)  # fmt: skip
BY_PORTAL = pairs(
    "cylinder-box", "capsule-pebble", "cylinder-cylinder", "capsule-cylinder", "sphere-mesh",
    "cylinder-pebble", "box-pebble", "pebble-mesh",
)  # fmt: skip
SEARCHED_WITHOUT_NATIVECCD = pairs("cylinder-sphere")
ON_TERRAIN = {"sphere": 0.97, "ellipsoid": 0.97, "capsule": 0.91, "cylinder": 0.94, "box": 0.9}


def scenes():
    """Those that `make test` compares with C."""
    yield from (scene(*x) for x in CLOSED_FORM + SEARCHED)
    yield from (legacy_scene(*x) for x in BY_PORTAL + SEARCHED_WITHOUT_NATIVECCD)
    yield from (scene("hfield", x) for x in ON_TERRAIN)


@pytest.mark.parametrize(("first", "second"), CLOSED_FORM)
def test_closed_form_colliders_give_cs_contacts(first, second):
    assert mismatches(scene(first, second), np.float64).max() < 1e-11


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("first", "second"), SEARCHED)
def test_the_convex_routine_gives_cs_contact(first, second, dtype):
    """Both search, so the normals of curved geoms agree to the square root of the precision."""
    depth, pos, normal = np.quantile(mismatches(scene(first, second), dtype), 0.95, axis=0)
    bound = np.sqrt(np.finfo(dtype).eps)
    assert max(pos, normal) < 10 * bound + 1e-5
    assert depth < 10 * bound**2 + 1e-9


@pytest.mark.parametrize(
    ("first", "second"),
    [*pairs("box-pebble", "cylinder-mesh", "capsule-mesh"), *in_sweep("cylinder-box", "mesh-mesh")],
)
def test_geoms_that_lie_flat_touch_at_cs_points(first, second):
    """The rest are near a threshold of five degrees, or have two ways to overlap least."""
    errors = mismatches(scene(first, second, multiccd=True), np.float64, in_numpy)
    assert np.mean(errors.max(1) < 1e-5) > 0.96


def legacy_scene(first, second, multiccd=False):
    model, flags = scene(first, second), mujoco.mjtDisableBit
    model.opt.disableflags = int(flags.mjDSBL_NATIVECCD) | int(flags.mjDSBL_MULTICCD) * (
        not multiccd
    )
    model.opt.ccd_tolerance, model.opt.ccd_iterations, model.geom_margin[0] = 1e-6, 35, 1e-3
    return model


@pytest.mark.parametrize(("first", "second"), BY_PORTAL)
def test_portal_refinement_takes_cs_path_to_cs_contact(first, second):
    assert mismatches(legacy_scene(first, second), np.float64).max() < 1e-9


@pytest.mark.parametrize(
    ("first", "second"), pairs("box-mesh") + in_sweep("cylinder-box", "sphere-mesh")
)
def test_rocking_finds_cs_further_contacts(first, second):
    assert mismatches(legacy_scene(first, second, multiccd=True), np.float64).max() < 1e-7


@pytest.mark.parametrize(("first", "second"), pairs("plane-pebble", "pebble-mesh"))
def test_an_accelerator_finds_the_same_vertices(first, second):
    with as_on_accelerator():
        assert mismatches(legacy_scene(first, second), np.float64).max() < 1e-9


@pytest.mark.parametrize(("first", "second"), SEARCHED_WITHOUT_NATIVECCD)
def test_a_pair_that_c_solves_in_closed_form_without_nativeccd(first, second):
    assert mismatches(legacy_scene(first, second), np.float64).max() < 3e-6


@pytest.mark.parametrize(("second", "share"), ON_TERRAIN.items())
def test_heightfield_contacts_are_mostly_cs(second, share):
    """On terrain this rough, C now and then treats a touch on a grid point otherwise."""
    assert np.mean(mismatches(scene("hfield", second), np.float64).max(1) < 1e-4) > share


def test_a_sphere_on_a_grid_point_mostly_gets_cs_contacts():
    errors = mismatches(scene("hfield", "sphere"), np.float64, draw=poses_on_grid_points)
    assert np.mean(errors.max(1) < 1e-4) > 0.82


@pytest.mark.sweep
def test_contacts_with_gentle_terrain_are_mostly_cs_and_in_cs_order(float64):
    """Creases this slight, and capsules that lie across them, are where C's rules are finest."""
    rng = np.random.default_rng(0)
    shapes = ['size=".02"', 'type="capsule" size=".02 .04" zaxis="1 1 0"'] * 2
    geoms = [f'<geom {x} pos="{i % 2 / 9} {i // 2 / 7} 0"/>' for i, x in enumerate(shapes)]
    model = mujoco.MjModel.from_xml_string(f"""
    <mujoco><option ccd_tolerance="1e-12" ccd_iterations="500" noslip_iterations="1"/>
      <asset><hfield name="hills" nrow="21" ncol="21" size=".6 .6 1 .1"/></asset>
      <worldbody><geom type="hfield" hfield="hills"/>
        <body><freejoint/>{"".join(geoms)}</body></worldbody>
    </mujoco>""")
    model.hfield_data[:] = rng.random(model.nhfielddata) ** 4 * 1e-3
    poses = [mujoco.MjData(model) for _ in range(POSES)]
    for data in poses:
        data.qpos[:] = *rng.uniform(-0.3, 0.3, 2), 0.019, 1, *rng.normal(size=3) * [2e-3, 2e-3, 1]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
    detect = Detector(model, 32)
    found = jax.jit(lambda x: detect.collision(Model.of(model, {}, None), x))(in_lanes(poses))
    count, pos = jax.device_get((found.found, found.pos))
    same_points = same_order = 0
    for i, data in enumerate(poses):
        same = np.abs(pos[: count[i], None, :, i] - data.contact.pos).max(-1) < 1e-5
        if count[i] == data.ncon and same.any(0).all():
            same_points, same_order = same_points + 1, same_order + same.diagonal().all()
    assert same_points > 0.65 * POSES  # The rest touch at grid points, or C adds a stray contact.
    assert same_order > 0.95 * same_points
