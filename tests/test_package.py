"""The package, its documents and its scripts, as a newcomer meets them."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def python(*arguments, cwd=ROOT, **environment):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_importing_prints_nothing_and_changes_no_setting():
    script = """
import sys, jax
before = dict(jax.config.values)
import mjxctrl
mjxctrl.load("walker/walk")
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


@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x, "python")], ids=lambda x: x.name)
def test_the_code_in_the_documents_runs(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    python("page.py", cwd=tmp_path)


def readme_commands(program):
    lines = "".join(blocks(ROOT / "README.md", "sh")).splitlines()
    commands = [shlex.split(line, comments=True) for line in lines]
    return [words[1:] for words in commands if words[:1] == [program]]


@pytest.mark.parametrize("arguments", readme_commands("mjxctrl"), ids=" ".join)
def test_the_readmes_commands_run(arguments, tmp_path):
    assert python("-m", "mjxctrl", *arguments, cwd=tmp_path).stdout


@pytest.mark.parametrize("arguments", readme_commands("make"), ids=" ".join)
def test_the_readmes_make_targets_exist(arguments):
    subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda x: x.name)
def test_the_examples_run(example, tmp_path):
    assert python(example, cwd=tmp_path).stdout


def test_the_adapter_benchmark_runs():
    options = "pendulum/swingup --envs 2 --steps 2 --turns 1 --json".split()
    assert min(json.loads(python("benchmarks/adapters.py", *options).stdout).values()) > 0


def test_the_benchmark_runs():
    options = ["pendulum/swingup", "--envs", "2", "--steps", "2", "--turns", "1", "--json"]
    rates = json.loads(python("benchmarks/speed.py", *options).stdout)["pendulum/swingup"]
    assert set(rates) == {"mjxctrl", "stock MJX", "mujoco backend", "mujoco.batch", "dm_control"}
    assert min(rates.values()) > 0
