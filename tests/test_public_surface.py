"""What a release offered imports from the same path, and takes the same arguments."""

import json
import re

import pytest

from tests import surface
from tests.processes import PROJECT
from transts_jax.experiments.config_files import flatten

RELEASED = json.loads((PROJECT / "tests/stored/surface_v1.json").read_text())
# The ECE cannot see a wrong balance of classes, so ranking by it put bad methods first.
CORRECTED = {("report:compare", "keyword_only rank_by='ece'"): "keyword_only rank_by='brier'"}


def by_position(parameters):
    return [x for x in parameters if x.startswith("positional")]


@pytest.mark.parametrize("home", sorted({path.split(":")[0] for path in RELEASED["names"]}))
def test_released_names_take_their_released_arguments(home):
    for path, released in RELEASED["names"].items():
        if path.split(":")[0] != home:
            continue
        current = surface.parameters(surface.find(path))
        if released is None:
            continue
        released = [CORRECTED.get((path, x), x) for x in released]
        assert set(released) <= set(current), path
        assert by_position(current)[: len(by_position(released))] == by_position(released), path
        assert all("=" in x or "*" in x for x in set(current) - set(released)), path


def test_released_methods_networks_and_data_sets_keep_their_names():
    for path, names in RELEASED["tables"].items():
        assert set(names) <= set(surface.find(path)), path


def test_released_config_fields_keep_their_defaults():
    current = json.loads(
        json.dumps(flatten(surface.find("experiments:default_config")().to_dict()))
    )
    assert {name: current.get(name, "missing") for name in RELEASED["config"]} == RELEASED["config"]


def test_every_import_in_the_manual_works():
    pages = [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    statements = set(re.findall(r"^from transts_jax[\w.]* import [\w, ]+$", text, re.MULTILINE))
    assert len(statements) > 5
    for statement in statements:
        exec(statement, {})
