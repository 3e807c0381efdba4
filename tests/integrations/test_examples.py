"""Each example runs, and its calibration helps."""

import importlib.util
import re
import runpy

import pytest

from tests.processes import PROJECT

PACKAGES = {
    "flax_loop.py": ["flax"],
    "huggingface_text.py": ["torch", "transformers"],
    "pytorch_model.py": ["torch"],
    "sklearn_pipeline.py": [],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PACKAGES)
def test_an_example_lowers_the_calibration_error(name, capsys):
    if absent := [x for x in PACKAGES[name] if importlib.util.find_spec(x) is None]:
        pytest.skip(f"{absent[0]} is not installed")
    runpy.run_path(str(PROJECT / "examples" / name), run_name="__main__")
    errors = dict(re.findall(r"ECE (\w+): ([\d.]+)%", capsys.readouterr().out))
    assert float(errors["calibrated"]) < 0.7 * float(errors["uncalibrated"])
