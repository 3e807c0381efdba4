import base64
import re
from xml.etree import ElementTree

import pytest

import transts_jax as tj
from tests import reference
from transts_jax.experiments import default_config
from transts_jax.experiments.run import calibrate

NAMES = ["<b>x</b>", "$\\bad{$", "猫"]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    case, folder = reference.plant(2000, 3), tmp_path_factory.mktemp("report")
    scores = tj.Scores(
        val_logits=case.logits,
        val_labels=case.labels,
        val_estimator_logits=case.estimator_logits,
        test_logits=case.logits,
        test_labels=case.labels,
        test_labels_noisy=True,
        class_names=NAMES,
    )
    config = default_config()
    config.calibrate.methods = ("temperature", "transts")
    calibrate(scores, config, folder, "<script>[/red]")
    return (folder / "report.html").read_text(encoding="utf-8")


def test_shows_a_diagram_for_each_method_and_the_matrix_with_literal_names(page):
    pictures = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    assert len(pictures) == 4
    assert set(NAMES) <= set(ElementTree.fromstring(base64.b64decode(pictures[-1])).itertext())


def test_is_self_contained_and_escaped(page):
    assert "<script" not in page
    assert "&lt;script&gt;[/red]" in page
    assert not re.search(r'(src|href)="(?!data:)', page)


def test_says_when_the_test_labels_are_noisy(page):
    assert "The labels that score the methods are noisy" in page
    assert "estimates of those on clean labels" in page
