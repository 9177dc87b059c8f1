"""The package, its documents and its scripts, as a newcomer meets them."""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path
from statistics import fmean

import pytest

import mjxctrl
from mjxctrl.composer.environment import before_first
from mjxctrl.physics.transforms.platforms import usable_cores
from tests.slider import KEY

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ELSEWHERE = "quadruped ilqr identification shac mppi sb3 tracking".split()  # Other tests run these.
EXAMPLES = sorted(x for x in ROOT.glob("examples/*.py") if x.stem not in ELSEWHERE)
BUTTON = ROOT / "examples/button.py"
NOTEBOOK = ROOT / "examples/tutorial.ipynb"


def python(*arguments, cwd=ROOT, **environment):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?) *```", page.read_text(), re.DOTALL)
    return list(map(textwrap.dedent, found))


def test_importing_prints_nothing_and_changes_no_setting():
    script = """
import sys, jax
before = dict(jax.config.values)
import mjxctrl
mjxctrl.load("walker/walk")
assert all(hasattr(mjxctrl, name) for name in mjxctrl.__all__ if name != "agents")
assert before.items() <= jax.config.values.items()
assert "dm_control" not in sys.modules
"""
    done = python("-c", script, MUJOCO_GL="")
    assert done.stdout + done.stderr == ""


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", tmp_path / "site", wheel)
    installed = {"cwd": tmp_path, "PYTHONPATH": str(tmp_path / "site")}
    assert str(tmp_path) in python("-c", "import mjxctrl; print(mjxctrl)", **installed).stdout
    command = ["rollout", "walker/walk", "--envs", "2", "--backend", "mujoco", "--json"]
    assert (
        20
        < json.loads(python(tmp_path / "site/bin/mjxctrl", *command, **installed).stdout)[
            "mean_return"
        ]
        < 60
    )


@pytest.mark.parametrize("process", ["this", pytest.param("new", marks=pytest.mark.sweep)])
@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x, "python")], ids=lambda x: x.name)
def test_the_code_in_the_documents_runs(page, process, tmp_path, monkeypatch):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    monkeypatch.chdir(tmp_path)
    if process == "this":
        runpy.run_path("page.py", run_name="__main__")
    else:
        python("page.py", cwd=tmp_path)


def readme_commands(program):
    lines = "".join(blocks(ROOT / "README.md", "sh")).splitlines()
    commands = [shlex.split(line, comments=True) for line in lines]
    return [words[1:] for words in commands if words[:1] == [program]]


@pytest.mark.sweep
def test_the_readmes_commands_run_and_teach_dm_controls_pole_to_swing_up(tmp_path):
    for arguments in readme_commands("mjxctrl"):
        assert python("-m", "mjxctrl", *arguments, cwd=tmp_path).stdout
    row = python("benchmarks/learning.py", tmp_path / "runs", "--episodes=2").stdout.splitlines()[
        -1
    ]
    on_mjx, in_dm_control = map(float, row.split("|")[-3:-1])
    assert in_dm_control > 600  # Random actions get 30.
    assert on_mjx == pytest.approx(in_dm_control, rel=0.05)


@pytest.mark.parametrize("arguments", readme_commands("make"), ids=" ".join)
def test_the_readmes_make_targets_exist(arguments):
    subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)


def test_make_test_says_at_once_which_python_it_needs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 13, 0)")
    command = ["make", "test", f"PYTHON={sys.executable}", f"VENV={tmp_path / 'venv'}"]
    later = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, cwd=ROOT, env=later, capture_output=True, text=True, timeout=60)
    assert "need Python 3.11 or 3.12" in done.stderr
    assert (done.returncode, (tmp_path / "venv").exists()) == (2, False)


@pytest.mark.sweep
def test_on_python_3_13_the_command_in_the_error_brings_the_dog(tmp_path):
    def run(line, check=True):
        command = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        done = subprocess.run(line, shell=True, **command)
        assert done.returncode == 0 or not check, done.stderr
        return done

    environment = os.environ | {"PYENV_VERSION": "3.13", "PYTHONPATH": ""}
    if run("python3.13 -m venv venv", check=False).returncode:
        pytest.skip("There is no python3.13.")
    environment["PATH"] = f"{tmp_path / 'venv/bin'}:{environment['PATH']}"
    run(f"pip install {shlex.quote(f'{ROOT}[assets]')}")
    rollout = "mjxctrl rollout dog/stand --envs 1 --backend mujoco --json"
    install = run(rollout, check=False).stderr.rpartition("any Python: ")[2].strip()
    assert install in (ROOT / "README.md").read_text()
    run(install)
    assert json.loads(run(rollout).stdout)["mean_return"] > 0


@pytest.mark.parametrize("has_apt", [True, False])
def test_missing_system_packages_are_installed_or_named(has_apt, tmp_path):
    """On a machine whose only programs are these stand-ins."""
    programs = {"id": "echo 0", "find": "echo driver", "g++": "", "Xvfb": "", "env": 'shift; "$@"'}
    programs |= {"apt-get": 'echo "apt-get $*"'} if has_apt else {}
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    command = ["/bin/sh", ROOT / "tests/system-packages.sh", sys.executable]
    done = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == (not has_apt)
    assert (
        "install -y -qq xdotool\n" if has_apt else "missing: xdotool."
    ) in done.stdout + done.stderr


@pytest.mark.parametrize("example", [x for x in EXAMPLES if x != BUTTON], ids=lambda x: x.name)
def test_the_examples_run_with_short_episodes(example, tmp_path, monkeypatch, capsys):
    render, frames = mjxctrl.Env.render, []

    def render_once(*arguments, **options):
        frames[:] = frames or [render(*arguments, **options)]
        return frames[0]

    monkeypatch.setattr(mjxctrl.Env, "render", render_once)
    monkeypatch.setattr(mjxctrl.Env, "episode_length", 3)
    monkeypatch.setenv("STEPS", "1")
    monkeypatch.syspath_prepend(example.parent)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out


def test_the_button_examples_task_runs_without_its_training(monkeypatch):
    monkeypatch.syspath_prepend(BUTTON.parent)
    task = runpy.run_path(str(BUTTON))["Press"]()
    env = mjxctrl.Env(task, control_timestep=0.05, backend="mujoco")
    state, timestep = env.step(before_first(env, KEY)[0], env.action_spec().generate_value())
    state, timestep = env.step(state, env.action_spec().generate_value())
    assert (timestep.mid(), state.status) == (True, 0)
    assert 6 <= timestep.observation["button/wanted"] <= 16


@pytest.mark.sweep
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda x: x.name)
def test_the_examples_run(example, tmp_path):
    assert python(example, cwd=tmp_path, STEPS="1").stdout


def test_the_notebook_is_the_examples(tmp_path):
    python("docs/notebook.py", tmp_path / "tutorial.ipynb")
    assert (tmp_path / "tutorial.ipynb").read_text() == NOTEBOOK.read_text()


@pytest.mark.sweep
def test_the_notebook_teaches_a_creature_to_press_the_button(tmp_path):
    cells = json.loads(NOTEBOOK.read_text())["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    (tmp_path / "cells.py").write_text("\n".join(code))
    random, trained = re.findall(r"return: (.*)", python("cells.py", cwd=tmp_path).stdout)
    assert float(trained) > max(5 * float(random), 20)


@pytest.mark.sweep
def test_the_table_of_scores_gains_runs_and_repeats_none(tmp_path):
    options = f"--out {tmp_path} --steps 640 --episodes 1 --backend mujoco".split()
    command = ["benchmarks/scores.py", "pendulum/swingup", *options, "--agents", "dsac"]
    assert python(*command).stdout.startswith("pendulum/swingup, dsac, seed 0: ")
    assert python(*command, "a3c").stdout.count("\n") == 1
    titles, _, row, *_ = re.findall(r"^\|.*", (tmp_path / "scores.md").read_text(), re.MULTILINE)
    assert titles.startswith("| Task | A3C | DSAC | Published ")
    assert re.match(r"\| pendulum/swingup( \| \d+ \(0.0M, [\d.]+ min\)){2} \| \d", row)
    assert (tmp_path / "scores.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.sweep
def test_a_policy_from_pixels_is_scored_on_dm_controls_images(tmp_path):
    """An untrained policy hardly pushes, so the pole falls alike in both."""
    seen = "--pixels --image-size 12 --action-repeat 7 --backend mujoco".split()
    python("-m", "mjxctrl", "train", "cartpole/balance", "--steps=1", "--out", tmp_path, *seen)
    row = python("benchmarks/learning.py", tmp_path, "--episodes=4").stdout.splitlines()[-1]
    ours, theirs = map(float, row.split("|")[-3:-1])
    assert theirs == pytest.approx(ours, rel=0.05)


def figures(table):
    """The numbers in each row of a Markdown table, by the row's name."""
    rows = [line.strip("| ").split(" | ") for line in table.splitlines() if line.startswith("| ")]
    return {
        name: [float(x.replace(",", "")) for x in re.findall(r"\d[\d,.]*", " ".join(cells))]
        for name, *cells in rows[1:]
    }


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("command", "rows"),
    [
        ("pixels.py pendulum/swingup --envs 2 --side 12 --turns 1", 6),
        ("randomised.py pendulum/swingup --envs 2 --steps 2 --turns 1 --backend mujoco", 2),
        ("adapters.py pendulum/swingup --envs 2 --steps 2 --turns 1", 4),
        ("footprint.py lqr/lqr_2_1 --envs 2 --backends mjx", 1),
    ],
)
def test_a_benchmark_prints_its_table(command, rows):
    table = figures(python(*f"benchmarks/{command}".split()).stdout)
    assert len(table) == rows
    assert min(row[0] for row in table.values()) > 0


def test_the_readmes_speeds_are_those_of_the_performance_page():
    readme = " ".join((ROOT / "README.md").read_text().split())
    sections = (ROOT / "docs/performance.md").read_text().split("\n## ")
    tables = {x.partition("\n")[0]: figures(x) for x in sections}
    suite, pixels = tables["The suite on each backend"], tables["Pixels"]
    c, _, envpool, playground = tables["Beside other simulators"]["Geometric mean"]
    claims = [
        f"{c} times as fast as batched C MuJoCo, {envpool} times as fast as EnvPool",
        f"{playground} times as fast as MuJoCo Playground",
        f"{suite['Geometric mean'][0]:.1f} times as fast as C",
        f"humanoid at {suite['humanoid/run_pure_state'][-2]:.1f} times",
        f"{pixels['The fast ray caster'][0]:,.0f} frames a second",
        f"OpenGL draws {pixels['OpenGL, as dm_control draws'][0]:.0f}.",
    ]
    assert [x for x in claims if x not in readme] == []


def test_the_readmes_speeds_on_a_gpu_are_those_of_its_page():
    readme = " ".join((ROOT / "README.md").read_text().split())
    _, *sections = map(figures, (ROOT / "docs/gpu.md").read_text().split("\n## "))
    rates, training = sections[0], sections[-1]
    _, stock, playground, _ = rates["Geometric mean"]
    walker, humanoid = (rates[x][0] / 1e6 for x in ("walker/walk", "humanoid/run"))
    claims = [
        f"{walker:.1f} million steps a second of the walker and {humanoid:.1f} million",
        f"{playground} times as fast as Playground on JAX and {stock} times as fast as stock MJX",
        f"walk there in {training['humanoid/walk'][-3]:.0f} seconds",
    ]
    assert [x for x in claims if x not in readme] == []


def test_the_readmes_score_is_that_of_the_recorded_runs():
    runs = map(json.loads, (ROOT / "docs/scores.jsonl").read_text().splitlines())
    runs, tasks = [x for x in runs if x["agent"] == "dsac"], mjxctrl.names("benchmarking")
    mean = fmean(fmean(x["score"] for x in runs if x["task"] == task) for task in tasks)
    minutes = sum(x["curve"][-1][1] for x in runs if x["seed"] == 0) / 60
    readme = " ".join((ROOT / "README.md").read_text().split())
    assert f"mean score of {mean:.0f} of 1,000 over the {len(tasks)} benchmark tasks" in readme
    assert f"takes {minutes:.0f} minutes" in readme


def test_the_report_replaces_the_table_below_each_command_and_nothing_else(tmp_path):
    def page(machine, first, second):
        commands = [f"```sh\npython -c \"print('Hello\\n| {x} |')\"\n```\n\n" for x in "ab"]
        return f"**Machine:** {machine}\n\n{commands[0]}{first}\nText\n\n{commands[1]}{second}"

    (path := tmp_path / "page.md").write_text(page("old", "| 1 |\n| 2 |\n", ""))
    command = [sys.executable, "benchmarks/report.py", "--page", path, "--most-busy=100"]
    clean = {name: x for name, x in os.environ.items() if name != "XLA_FLAGS"}
    in_part = subprocess.run([*command, "| a"], cwd=ROOT, env=clean, capture_output=True, text=True)
    assert "from another machine" in in_part.stderr
    subprocess.run(command, cwd=ROOT, env=clean, check=True, capture_output=True)
    machine = re.search(r"\* (.* cores, jax .*)", path.read_text())[1]
    assert path.read_text() == page(machine, "| a |\n", "| b |\n")


@pytest.mark.sweep
def test_the_composed_benchmark_runs():
    options = "locomotion/ant_go_to_target --envs 2 --turns 1 --backends mujoco".split()
    figures = json.loads(python("benchmarks/composed.py", *options).stdout)
    assert min(figures["mujoco"], figures["dm_control"], 1 - figures["mujoco resets"]) > 0


@pytest.mark.sweep
def test_the_starting_benchmark_runs():
    table = python("benchmarks/starting.py", "lqr/lqr_2_1", "--turns=1").stdout
    assert len(re.findall(r"` \| \d+\.\d \|", table)) == 3


@pytest.mark.sweep
def test_the_backends_benchmark_runs():
    table = python("benchmarks/backends.py", "lqr/lqr_2_1", "--envs=2", "--turns=1").stdout
    assert re.search(r"lqr_2_1 \| 2( \| [1-9][\d,]*){4} \| [\d.]+ \| `mjx`, \d+% ", table)


@pytest.mark.sweep
def test_the_robots_benchmark_runs():
    table = python("-m", "benchmarks.robots", "gymnasium/inverted_pendulum", "--envs", "2").stdout
    _, scene, share, speed, _ = (x.strip() for x in table.splitlines()[-1].split("|"))
    assert (scene, share, float(speed) > 0) == ("gymnasium/inverted_pendulum", "100%", True)


@pytest.mark.sweep
def test_the_tracking_benchmark_runs():
    options = "--backend mujoco --envs 2 --steps 2 --turns 1".split()
    table = python("-m", "benchmarks.tracking", *options).stdout
    assert re.search(r"`mujoco` \| 360 \| \d+ \| [1-9]", table)


@pytest.mark.sweep
def test_the_gradient_benchmark_runs():
    table = python("benchmarks/gradients.py", "pendulum/swingup", "--envs", "2").stdout
    _, task, *figures, _ = table.splitlines()[-1].split("|")
    assert (task.strip(), len(list(map(float, figures)))) == ("pendulum/swingup", 4)


@pytest.mark.sweep
def test_the_benchmark_runs():
    options = ["pendulum/swingup", "--envs", "2", "--steps", "2", "--turns", "1", "--json"]
    rates = json.loads(python("benchmarks/speed.py", *options).stdout)["pendulum/swingup"]
    assert set(rates) > {"mjxctrl", "stock MJX", "mujoco backend", "mujoco.batch", "dm_control"}
    assert ("mjxctrl on one core" in rates) == (usable_cores() > 1 and sys.platform == "linux")
    assert min(rates.values()) > 0


@pytest.mark.sweep
def test_the_comparison_of_two_trees_runs():
    table = python("benchmarks/compare.py", ".", "pendulum/swingup", "--envs", "2", "--turns", "1")
    _, task, *figures, _ = table.stdout.splitlines()[-1].split("|")
    assert task.strip() == "pendulum/swingup"
    assert min(float(x.replace(",", "")) for x in figures) > 0


def test_the_benchmarks_report_contenders_that_ran_only_some_cases(tmp_path):
    code = """
import sys
sys.path.insert(0, "benchmarks")
import scaling, speed
results = {"1": {"mjxctrl": 8, "EnvPool": 4}, "2": {"mjxctrl": 8, "Playground": 2}}
scaling.plot("walker/walk", {int(envs): x for envs, x in results.items()}, sys.argv[1])
print(speed.table(results))
"""
    rows = python("-c", code, tmp_path / "scaling.png").stdout.splitlines()
    assert rows[-3:-1] == ["| 1 | 8 | 4 (2.0) | - |", "| 2 | 8 | - | 2 (4.0) |"]
    assert rows[-1] == "| Geometric mean |  | (2.0) | (4.0) |"
    assert (tmp_path / "scaling.png").exists()


@pytest.mark.sweep
def test_the_scaling_benchmark_draws_its_plot(tmp_path):
    options = "pendulum/swingup --envs 2 --turns 1 --backend mujoco --against mujoco.batch".split()
    python("benchmarks/scaling.py", *options, "--plot", tmp_path / "scaling.png")
    assert (tmp_path / "scaling.png").read_bytes().startswith(b"\x89PNG")
