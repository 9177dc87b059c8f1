"""Measures docs/performance.md anew: runs each of its commands, and replaces the table below it.

    PEERS=.peers/bin/python python benchmarks/report.py
    python benchmarks/report.py pixels.py       # only the commands that have any of these words

PEERS names a Python that has envpool and playground. The machine must be idle. Each table is saved
as soon as it has been measured.
"""

import argparse
import importlib.metadata
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import psutil

from mjxctrl import files

ROOT = Path(__file__).resolve().parents[1]
COMMAND_AND_TABLE = re.compile(r"```sh\n(?P<command>[^`]+)```\n\n(?P<table>(?:\|.*\n)*)")
MACHINE = re.compile(r"^\*\*Machine:\*\* .*$", re.MULTILINE)
MOST_BUSY = 10  # Percent.


def machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{x} {importlib.metadata.version(x)}" for x in ("jax", "mujoco"))
    processor = names[0] if names else platform.machine()
    return f"**Machine:** {processor}, {psutil.cpu_count()} cores, {versions}."


def table_from(command: str) -> str:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    output = subprocess.check_output(
        command, shell=True, cwd=ROOT, env=os.environ | {"PATH": path}, text=True
    )
    return "".join(x for x in output.splitlines(keepends=True) if x.startswith("|"))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/performance.md")
    parser.add_argument("--most-busy", type=float, default=MOST_BUSY, help="in percent")
    options = parser.parse_args()
    text = options.page.read_text()
    commands = [x["command"] for x in COMMAND_AND_TABLE.finditer(text)]
    commands = [x for x in commands if any(word in x for word in options.words or [""])]
    if not commands:
        parser.error(f"No command in {options.page} has any of those words.")
    if options.words and machine() not in text:
        parser.error("The page's figures are from another machine or JAX. Measure all of them.")
    if "XLA_FLAGS" in os.environ:
        parser.error("The figures are for XLA's default flags. Unset XLA_FLAGS.")
    if any("$PEERS" in x for x in commands) and "PEERS" not in os.environ:
        parser.error("Set PEERS to a Python that has envpool and playground.")
    for command in commands:
        if (busy := psutil.cpu_percent(1)) > options.most_busy:
            parser.error(f"The machine is {busy:.0f}% busy. Stop other programs first.")
        print(command, table := table_from(command), sep="\n", flush=True)
        text = options.page.read_text()
        old = next(x for x in COMMAND_AND_TABLE.finditer(text) if x["command"] == command)
        files.replace(
            options.page, (text[: old.start("table")] + table + text[old.end() :]).encode()
        )
    files.replace(options.page, MACHINE.sub(machine(), options.page.read_text()).encode())


if __name__ == "__main__":
    main()
