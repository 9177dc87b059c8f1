import imageio.v2 as imageio
import numpy as np
import pytest
from dm_control.suite.utils import parse_amc
from hypothesis import given, settings
from hypothesis import strategies as st

from mjxctrl import mocap
from mjxctrl.cli import main
from tests.parity import oracle

SPINE = ["lowerback", "upperback", "thorax", "lowerneck", "upperneck", "head"]
ARM = {"clavicle": 2, "humerus": 3, "radius": 1, "wrist": 1, "hand": 2, "fingers": 1, "thumb": 2}
LEG = {"femur": 3, "tibia": 1, "foot": 2, "toes": 1}
BONES = {"root": 6} | dict.fromkeys(SPINE, 3)
BONES |= {side + bone: n for limb in (ARM, LEG) for side in "rl" for bone, n in limb.items()}


def amc(frames, seed=0, heading=None):
    """A smooth random motion, laid out as the database's files are."""
    rng, lines = np.random.default_rng(seed), ["#!OML:ASF made up", ":FULLY-SPECIFIED", ":DEGREES"]
    waves = {bone: rng.uniform(0, [[25], [8], [6]], (3, n)) for bone, n in BONES.items()}
    for frame in range(frames):
        lines.append(str(frame + 1))
        for bone, (size, rate, phase) in waves.items():
            values = size * np.sin(rate * frame / 120 + phase)
            if bone == "root":
                values = values / 5 + [0, 18, 0, 0, heading(frame) if heading else 0, 0]
            lines.append(" ".join([bone, *(f"{x:.5f}" for x in values)]))
    return "\n".join(lines) + "\n"


def convert(folder, text, timestep=0.02):
    (folder / "motion.amc").write_bytes(text.encode())
    return mocap.convert(folder / "motion.amc", timestep)


@settings(max_examples=8)
@given(st.integers(0, 1000), st.integers(10, 60), st.sampled_from([0.003, 0.0071, 0.03]))
def test_matches_dm_controls_converter(tmp_path_factory, seed, frames, timestep):
    folder = tmp_path_factory.mktemp("amc")
    ours = convert(folder, amc(frames, seed), timestep)
    theirs = parse_amc.convert(
        folder / "motion.amc", oracle.load("humanoid_CMU/stand").physics, timestep
    )
    samples = len(theirs.time)  # Rounding may cost it a sample that falls on the last frame.
    assert len(ours.time) - samples in (0, 1)
    np.testing.assert_allclose(ours.time[:samples], theirs.time)
    np.testing.assert_allclose(ours.qpos[:samples], theirs.qpos.T, atol=1e-7)
    np.testing.assert_allclose(ours.qvel[: samples - 1], theirs.qvel.T, atol=1e-7)


def test_a_heading_that_wraps_round_stays_smooth(tmp_path):
    motion = convert(
        tmp_path, amc(30, heading=lambda frame: (170 + frame + 180) % 360 - 180), 0.003
    )
    assert np.abs(motion.qvel[:, 3:6]).max() < 4


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("\n", "  # a note\n# another\n"),
        lambda text: "\ufeff" + text.upper().replace(" ", "\t").rstrip(),
    ],
)
def test_how_a_file_was_saved_makes_no_difference(tmp_path, resave):
    for a, b in zip(convert(tmp_path, resave(amc(8))), convert(tmp_path, amc(8)), strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda text: text[: text.rindex("lfemur")],
            "line 64: frame 3 is truncated: it lacks lfemur",
        ),
        (lambda text: text[: text.rindex("ltoes") + 5], "line 93: ltoes needs 1 finite numbers"),
        (lambda text: text.replace("thorax", "torax", 1), "line 8: Unknown bone 'torax'.*'thorax'"),
        (lambda text: text.replace("thorax", "head", 1), "line 11: head appears twice"),
        (lambda text: text.replace("root ", "root x", 1), "line 5: root needs 6 finite numbers"),
        (lambda text: text.replace("\n2\n", "\n7\n"), "line 34: expected frame 2, and found 7"),
        (lambda _: "<html>", "line 1: expected a frame number"),
        (lambda _: "", "has 0 frames"),
    ],
)
def test_a_bad_file_is_reported_with_its_line(tmp_path, spoil, message):
    with pytest.raises(ValueError, match=message):
        convert(tmp_path, spoil(amc(3)))


def test_limits(tmp_path):
    with (tmp_path / "huge.amc").open("wb") as file:
        file.truncate(2**32)
    for file, message in (("huge.amc", "limit of 64 MiB"), ("absent.amc", "Cannot read")):
        with pytest.raises(ValueError, match=message):
            mocap.convert(tmp_path / file, 0.02)
    with pytest.raises(ValueError, match="Choose a longer one"):
        convert(tmp_path, amc(3), 1e-12)


def test_playback(tmp_path):
    (tmp_path / "motion.amc").write_text(amc(25))
    with pytest.raises(SystemExit) as stop:
        main(["mocap", str(tmp_path / "motion.amc"), "--video", str(tmp_path / "out.gif")])
    frames = imageio.mimread(tmp_path / "out.gif")
    assert (stop.value.code or 0, len(frames)) == (0, 6)
    assert (frames[0] != frames[-1]).any()
