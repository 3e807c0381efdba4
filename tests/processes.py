"""Running the project's scripts as a user would."""

import os
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).parents[1]
DIGITS = f"--config={PROJECT / 'configs/digits.py'}"


def environment(devices=1, **extra):
    """Virtual devices must be asked for before JAX starts, hence a process of their own."""
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    return os.environ | settings | {"PYTHONPATH": str(PROJECT)} | extra


def python(*arguments, cwd=None, devices=1, check=True, **extra_environment):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=environment(devices, **extra_environment),
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def script(name, *arguments, **options):
    return python(PROJECT / name, *arguments, **options)


def start_script(name, *arguments, devices=1, stderr=subprocess.PIPE, **extra_environment):
    """Read its `stderr` while it runs, since it blocks once the pipe is full."""
    return subprocess.Popen(
        [sys.executable, PROJECT / name, *map(str, arguments)],
        env=environment(devices, **extra_environment),
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        text=True,
    )
