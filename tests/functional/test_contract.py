"""Every pure function and fitted map, under every transformation, against the host's answer."""

from pathlib import Path

import pytest

from tests import processes
from tests.functional.cases import MAPS, REDUCTIONS
from transts_jax import functional


def test_the_contract_leaves_no_function_out():
    covered = {name for case in REDUCTIONS.values() for name in case.covers} | set(MAPS)
    assert {name for name in functional.__all__ if name.islower()} <= covered


@pytest.mark.slow
def test_the_contract_holds_on_four_devices():
    contract = Path(__file__).with_name("on_four_devices.py")
    result = processes.python("-m", "pytest", "-n0", "-q", contract, devices=4, check=False)
    assert result.returncode == 0, result.stdout[-8000:]
