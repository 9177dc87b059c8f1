"""What users bring to the tracking task, and how it holds their clips."""

import json
import pickle

import h5py
import imageio.v2 as imageio
import jax
import numpy as np
import pytest

import mjxctrl
from mjxctrl import locomotion
from mjxctrl.cli import main
from mjxctrl.entities.mocap import clip, downloads
from tests import clips
from tests.test_mocap import amc

NAME, KEY, WALKER = "locomotion/cmu_humanoid_tracking", jax.random.key(0), "walkers/walker_0"


def load(source, **options):
    return mjxctrl.load(NAME, backend="mujoco", clips=source, **options)


@pytest.fixture
def file(tmp_path):
    walks = list(clips.read(2020).values())
    return clips.write(tmp_path / "clips.h5", {"good": walks[0], "bad": walks[1]})


def replace(group, path, values):
    del group[path]
    group[path] = values


def of_2019(group):
    ((_, features),) = clips.read(2019).values()
    for name, values in features.items():
        replace(group, f"{WALKER}/{name}", values[: group.attrs["num_steps"]].T)


def shorten(group):
    group.attrs["num_steps"] = 15
    for name in clips.read(2020)["CMU_016_22"][1]:
        replace(group, f"{WALKER}/{name}", group[WALKER][name][:, :15])


def enlarge(group):
    """The file stays small, since the array is never written."""
    del group[f"{WALKER}/joints"]
    group.create_dataset(f"{WALKER}/joints", (10**10, 80), float, chunks=(1000, 80))


def spoil(group):
    group[f"{WALKER}/velocity"][1, 7] = np.nan


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda x: x.pop(f"{WALKER}/appendages"), "lacks the array walkers/walker_0/appendages"),
        (spoil, "NaN or an infinity in velocity, at frame 7"),
        (shorten, "too few frames: 15, where ref_steps and min_steps need 16"),
        (enlarge, "past the limit"),
        (of_2019, "m from where this walker's would be. It is for another walker"),
        (lambda x: replace(x, f"{WALKER}/joints", np.zeros((8, 80))), "for another walker"),
        (lambda x: replace(x, f"{WALKER}/joints", np.zeros((80, 56))), "a column for each"),
        (lambda x: x.attrs.pop("dt"), "positive number in the attribute dt"),
        (lambda x: x.attrs.update(dt=0.05), "s apart"),
    ],
)
def test_a_bad_clip_is_refused_by_its_name_and_can_be_left_out(file, edit, message):
    with h5py.File(file, "r+") as opened:
        edit(opened["bad"])
    with pytest.raises(ValueError, match=f"The clip 'bad' .*{message}"):
        load(file, clip_ids=["good", "bad"])
    if edit is spoil:
        assert load(file, clip_ids=["good"]).task.clip_names == ("good",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clip_ids": ["god"]}, "Did you mean 'good'"),
        ({"weights": [1]}, "a number for each of the 2 clips"),
        ({"weights": [0, 0]}, "not all 0"),
        ({"end_steps": [900, 80]}, "The end step of 'bad' must be"),
        ({"walker_version": "2021"}, "2019 or 2020"),
        ({"reward_type": "comics"}, "Did you mean 'comic'"),
        ({"control_timestep": 0.06}, "the clips' own, 0.03 s"),
        ({"ref_steps": ()}, "ref_steps must be a list"),
    ],
)
def test_bad_options(file, options, message):
    with pytest.raises(ValueError, match=message):
        load(file, **options)


def test_files_that_are_missing_or_of_another_kind(tmp_path, monkeypatch):
    (tmp_path / "text.h5").write_text("1\nroot 0 0 0")
    (tmp_path / "cut.amc").write_text(amc(3)[:-200])
    (tmp_path / "walk.amc").write_text(amc(100))
    cases = {"text.h5": "as HDF5", "no.h5": "no file", "cut.amc": "clip 'cut'.*line"}
    for name, message in cases.items():
        with pytest.raises(ValueError, match=message):
            load(tmp_path / name)
    with pytest.raises(ValueError, match=r"clip 'walk' is an \.amc file"):
        locomotion.Tracking(locomotion.Ant(), locomotion.Floor(), clips=tmp_path / "walk.amc")
    monkeypatch.setattr(clip, "MAX_NUMBERS", 1000)
    with pytest.raises(ValueError, match="clip 'walk' takes the clips past the limit"):
        load(tmp_path / "walk.amc")
    monkeypatch.setattr(downloads, "folders", lambda: [tmp_path])
    with pytest.raises(ValueError, match=r"Download .*cmu_2020_dfe3e9e0\.h5 into .*dm_control"):
        load(None)


@pytest.mark.parametrize(("version", "scale"), [(2019, 1), (2020, 1.2)])
def test_a_folder_of_amc_files_is_tracked_on_the_ground(tmp_path, version, scale):
    (tmp_path / "a.AMC").write_bytes(amc(100).upper().replace("\n", "\r\n").encode())
    (tmp_path / "b.amc").write_text(amc(80, seed=1))
    env = load(tmp_path, walker_version=version, always_init_at_clip_start=True, weights=[1, 0])
    assert (env.task.clip_names, env.task.clip_lengths) == (("a", "b"), (28, 22))
    state, _ = env.reset(KEY)
    model, data = env.to_mujoco(state)
    suite = mjxctrl.mocap.convert(tmp_path / "a.AMC", 0.03)
    np.testing.assert_allclose(data.qpos[:2], scale * suite.qpos[0, :2], 1e-5)
    np.testing.assert_allclose(data.qpos[3:], suite.qpos[0, 3:], 1e-5, 1e-6)
    np.testing.assert_allclose(data.qvel[3:], suite.qvel[0, 3:], 1e-5, 1e-6)
    assert state.metrics["termination_error"] < 1e-6
    assert -0.02 < np.min(data.geom_xpos[1:, 2] - model.geom_size[1:, 0]) < 0.15


def test_more_clips_make_neither_a_larger_program_nor_a_larger_state(tmp_path):
    def sizes(count):
        env = load(None, clip_ids=downloads.WALK_TINY[:count])
        states, _ = jax.eval_shape(jax.vmap(env.reset), jax.random.split(KEY, 8))
        program = jax.jit(jax.vmap(env.step)).lower(states, np.zeros((8, 56), np.float32))
        return len(program.as_text()), sum(x.size for x in jax.tree.leaves(states))

    (few, state), (many, larger_state) = sizes(3), sizes(30)
    assert many < 1.02 * few
    assert larger_state == state


def test_the_ghost_is_in_colour_images_alone_and_follows_the_clip(file):
    env, plain = load(file), load(file, ghost_offset=None)
    state, _ = env.reset(KEY)
    view = {"camera": "walker/front_side", "height": 60, "width": 80}
    assert (env.render(state, **view) != plain.render(state, **view)).any(2).mean() > 0.005
    depths = (x.render(state, **view, depth=True) for x in (env, plain))
    np.testing.assert_array_equal(*depths)
    later = state.replace(
        physics=env.task.remember(state.physics, frame=state.metrics["frame"] + 9)
    )
    assert (env.render(later, **view) != env.render(state, **view)).any()
    assert pickle.loads(pickle.dumps(env)).task.clip_names == ("bad", "good")


def test_the_command_plays_a_clip_of_an_hdf5_file(tmp_path, capsys):
    timestep, features = clips.read(2020)["CMU_016_22"]
    short = timestep, {name: x[:3] for name, x in features.items()}
    path = clips.write(tmp_path / "two.H5", {"a": (timestep, features), "b": short})
    with pytest.raises(SystemExit):
        main(["mocap", str(path), "--clip", "b", "--video", str(tmp_path / "out.gif"), "--json"])
    assert json.loads(capsys.readouterr().out)["frames"] == 3
    first, _, last = imageio.mimread(tmp_path / "out.gif")
    assert (first != last).any()
