"""The how-to's program runs as it is printed, and finds what was planted."""

import re

import pytest

from tests import processes

CHECKS = """
assert abs(fit.diagnostics["noise_rate"] - 0.3) < 0.06
assert abs(same_fit.diagnostics["noise_rate"] - fit.diagnostics["noise_rate"]) < 0.005
assert naive["accuracy"] < 0.7 < 0.85 < true["accuracy"]
assert abs(corrected["accuracy"] - true["accuracy"]) < 0.08
assert true["ece"] < 0.08
assert accuracy.low < true["accuracy"] < accuracy.high
assert threshold.share > 0.5
assert epoch._cache_size() == 1
"""


@pytest.mark.slow
def test_the_program_runs_on_four_devices():
    page = (processes.PROJECT / "docs/porting.md").read_text(encoding="utf-8")
    program = "".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    printed = processes.python("-c", program + CHECKS, devices=4).stdout
    assert printed.count("Converged: True") == 10
