import base64
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import transts_jax as tj
from tests import reference
from transts_jax import report
from transts_jax.experiments import default_config
from transts_jax.experiments.run import calibrate

NAMES = ["<b>x</b>", "$\\bad{$", "猫", "=1+1", "NA"]
CASE = reference.plant(10_000)
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    comparison = report.compare(
        CASE.logits,
        CASE.labels,
        methods=["auto", "transts", "temperature"],
        class_names=NAMES,
        sensitivity=True,
        title="<script>[/red]",
        row_names=[f"<i>{row}" for row in range(10_000)],
    )
    path = tmp_path_factory.mktemp("report") / "report.html"
    report.write_page(comparison, path)
    return path


def test_the_sections_follow_the_verdict(path):
    page = path.read_text(encoding="utf-8")
    assert page.index("What should be used?") < page.index("noise-corrected") < page.index("<h2>")
    assert re.findall("<h2>(.*)</h2>", page) == [
        *("Choosing a threshold", "Reliability, before and after", "Methods", "Label noise"),
        *("Sensitivity to τ", "The likeliest wrong labels"),
    ]


def test_a_given_matrix_is_called_given_and_its_rarest_pairs_are_left_out(tmp_path):
    matrix = np.full((5, 5), 1e-4)
    matrix[0, 1] = 0.2
    np.fill_diagonal(matrix, 0)
    np.fill_diagonal(matrix, 1 - matrix.sum(axis=1))
    comparison = report.compare(CASE.logits, CASE.labels, methods="temperature", transition=matrix)
    assert len(comparison.findings.diagnostics["confused_pairs"]) == 5
    report.write_page(comparison, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    pairs = page.partition("Share of the class %")[2].partition("</table>")[0]
    assert re.findall(r"\d+\.\d", pairs) == ["20.0"]
    assert 'alt="By what was given' in page


def test_figures_hold_literal_names(path):
    pictures = re.findall(r'base64,([^"]+)" alt="As auto finds', path.read_text(encoding="utf-8"))
    assert set(NAMES) <= set(ElementTree.fromstring(base64.b64decode(pictures[0])).itertext())


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_a_browser_shows_it_with_no_error_no_request_and_no_markup_from_names(path):
    problems, requests = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert page.inner_text("h1") == "Calibration report: <script>[/red]"
        assert "<b>x</b>" in page.inner_text(".verdict")
        assert {"<b>x</b>", "猫"} <= set(page.locator(".names th, .names td").all_inner_texts())
        assert not page.locator("script, i, .names b, .verdict b").count()
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        assert page.locator("table.narrow").bounding_box()["width"] <= 368
    assert len(widths) == 8
    assert all(widths)
    assert not problems
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


@pytest.mark.slow
@pytest.mark.parametrize("noisy", [False, True])
def test_a_runs_report_corrects_noisy_test_labels_and_says_so(noisy, tmp_path):
    logits, labels = CASE.logits[:5000], (CASE.labels if noisy else CASE.clean_labels)[:5000]
    arrays = {"val_logits": logits, "val_labels": CASE.labels[:5000], "test_logits": logits}
    scores, config = (
        tj.Scores(**arrays, test_labels=labels, test_labels_noisy=noisy),
        default_config(),
    )
    config.calibrate.methods = ("temperature",)
    before, _ = calibrate(scores, config, tmp_path, "title")
    accuracy = (CASE.logits.argmax(axis=1) == CASE.clean_labels).mean()
    assert before.metrics["accuracy"] == pytest.approx(accuracy, abs=0.03)
    assert ("noise-corrected" in (tmp_path / "report.html").read_text(encoding="utf-8")) == noisy
