"""Which columns are scores, and what the labels mean."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.tables.samples import (
    CLASSES,
    LABELS,
    LOGITS,
    NAMES,
    NUM_ROWS,
    PROBS,
    assert_clean,
    calibrator,
    frame,
    read,
    save,
)

MARGIN = LOGITS[:, :1]
IS_POSITIVE = (LABELS == 0).astype(int)
AGE = np.linspace(20.5, 70.5, NUM_ROWS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.csv"


@pytest.mark.parametrize("label", [NAMES, LABELS], ids=["names", "positions"])
@pytest.mark.parametrize("pattern", ["logit_{}", "{}_score", "Logit ({})", "model.logit.{}"])
def test_names_with_an_affix(path, pattern, label):
    others = {"age": AGE, "x0": AGE, "x1": AGE, "x2": AGE, "rater_1": 1, "rater_2": 2}
    table = frame(columns=map(pattern.format, CLASSES), label=label, **others)
    assert_clean(read(save(table, path)))


def test_numbered_columns_are_sorted_as_numbers(path):
    logits = np.random.default_rng(0).normal(size=(24, 12))
    table = frame(logits, [f"z{x}" for x in range(12)], np.arange(24) % 12).sort_index(axis=1)
    np.testing.assert_allclose(read(save(table, path)).scores, logits, rtol=1e-6)


def test_the_kind_chooses_between_two_sets_of_columns(path):
    both = [f"{kind}_{name}" for kind in ("logit", "prob") for name in CLASSES]
    save(frame(np.hstack([LOGITS, PROBS]), both, prob_max=PROBS.max(axis=1)), path)
    assert_clean(read(path))
    assert_clean(read(path, "probs"), PROBS)


def test_two_models_need_a_choice(path):
    both = [f"{model}_{name}" for model in ("old", "new") for name in CLASSES]
    save(frame(np.hstack([-LOGITS, LOGITS]), both), path)
    with pytest.raises(ValueError, match=r"'old_cat'.*'new_cat'.*--scores"):
        read(path)
    assert_clean(read(path, scores=("new_*",)))


@pytest.mark.parametrize("label", [NAMES, LABELS], ids=["names", "positions"])
def test_another_column_of_fractions_is_not_taken_for_a_class(path, label):
    with pytest.raises(ValueError, match=r"'age'.*--scores"):
        read(save(frame(label=label, age=AGE), path))
    assert_clean(read(path, scores=(",".join(CLASSES),)))


def test_row_sums_tell_probabilities_from_other_columns(path):
    assert_clean(read(save(frame(PROBS, age=AGE, fold=0), path), "probs"), PROBS)


def test_a_class_that_no_row_has_stays_a_class(path):
    table = read(save(frame(label=np.where(LABELS == 1, "dog", NAMES)), path))
    assert table.class_names == CLASSES


def test_an_empty_column_of_scores_is_not_dropped(path):
    table = frame(columns=["logit_0", "logit_1", "logit_2"], label=LABELS % 2).assign(logit_2=None)
    with pytest.raises(ValueError, match="'logit_2' in line 2 is empty"):
        read(save(table, path))


@pytest.mark.parametrize("columns", [CLASSES, ("logit_0", "logit_1", "logit_2")])
def test_labels_that_may_count_from_one(path, columns):
    save(frame(columns=columns, label=LABELS + 1), path)
    line = 2 + np.argmax(LABELS == 2)
    with pytest.raises(ValueError, match=f"count from 1.*'3' in line {line} .*--label-base 1"):
        read(path)
    np.testing.assert_array_equal(read(path, label_base=1).labels, LABELS)


def test_labels_that_fit_either_base(path):
    with pytest.raises(ValueError, match=r"from 0 or from 1.*line \d+.*--label-base"):
        read(save(frame(label=LABELS + 1)[LABELS < 2], path))
    table = read(save(frame(label=LABELS)[LABELS > 0], path))
    np.testing.assert_array_equal(table.labels, LABELS[LABELS > 0])


def test_numbers_that_name_the_columns_are_classes(path):
    table = frame(columns=["p1", "p2", "p3"], label=LABELS + 1)
    assert_clean(read(save(table, path)), class_names=("1", "2", "3"))
    with pytest.raises(ValueError, match=r"'0' in line.*--label-base"):
        read(save(table.assign(label=LABELS), path))


def test_names_for_numbered_columns(path):
    save(frame(columns=["logit_0", "logit_1", "logit_2"]), path)
    with pytest.raises(ValueError, match=r"in line 2 .*--classes"):
        read(path)
    assert_clean(read(path, classes=CLASSES))


def test_an_unknown_class_is_refused_with_its_line(path):
    with pytest.raises(ValueError, match="'cta' in line 9 is not one of the classes 'cat'"):
        read(save(frame(label=np.where(np.arange(NUM_ROWS) == 7, "cta", NAMES)), path))


def test_classes_that_differ_only_in_case(path):
    names = ("a", "A", "b")
    table = frame(columns=names, label=np.array(names)[LABELS])
    assert_clean(read(save(table, path)), class_names=names)


@pytest.mark.parametrize(
    ("column", "names", "expected"),
    [
        ("score", (0, 1), None),
        ("score", (False, True), ("False", "True")),
        ("score", (-1, 1), ("-1", "1")),
        ("score", ("no", "yes"), ("no", "yes")),
        ("logit_ham", ("spam", "ham"), ("spam", "ham")),
        ("logit_fraud", ("None", "fraud"), ("None", "fraud")),
        ("logit_0", (0, 1), None),
        ("0", (0, 1), None),
    ],
)
def test_a_single_score(path, column, names, expected):
    table = frame(MARGIN, [column], np.array(names)[IS_POSITIVE], id=range(NUM_ROWS))
    found = read(save(table, path))
    np.testing.assert_allclose(found.scores, MARGIN, rtol=1e-6)
    np.testing.assert_array_equal(found.labels, IS_POSITIVE)
    assert found.class_names == expected


def test_a_single_score_of_either_class(path):
    save(frame(MARGIN, ["score"], np.array(["spam", "ham"])[IS_POSITIVE]), path)
    with pytest.raises(ValueError, match=r"line 2.*--positive"):
        read(path)
    np.testing.assert_array_equal(read(path, positive="HAM").labels, IS_POSITIVE)


def test_a_single_score_that_runs_against_the_labels(path):
    labels = (MARGIN[:, 0] > 0).astype(int)
    with pytest.raises(ValueError, match=r"higher in the rows labelled '0'.*--positive"):
        read(save(frame(-MARGIN, ["logit_0"], labels), path))
    for base in (None, 0):
        table = read(path, positive="0", label_base=base)
        np.testing.assert_array_equal(table.labels, 1 - labels)
        assert table.class_names == ("1", "0")


def test_a_single_column_of_percentages(path):
    probs = expit(MARGIN)
    table = read(save(frame(100 * probs, ["p"], IS_POSITIVE), path), "probs")
    np.testing.assert_allclose(table.scores, probs)
    with pytest.raises(ValueError, match=r"line \d+ is 1\..*--percent"):
        read(save(frame(1.2 * probs, ["p"], IS_POSITIVE), path), "probs")
    np.testing.assert_allclose(read(path, "probs", percent=True).scores, 0.012 * probs)


def test_a_calibrator_sets_the_order(path):
    save(frame().iloc[:, ::-1], path)
    assert_clean(read(path, calibrator=calibrator()))


def test_weights_verified_labels_and_ids(path):
    checked = np.arange(NUM_ROWS) < 5
    labels = np.where(np.arange(NUM_ROWS) == 0, None, NAMES)
    others = {"w": AGE, "truth": np.where(checked, NAMES, None), "image_id": "007"}
    table = read(save(frame(label=labels, **others), path), weights="w", verified="truth")
    np.testing.assert_allclose(table.weights, AGE)
    np.testing.assert_array_equal(table.verified_labels, np.where(checked, LABELS, -1))
    assert (table.labels[0], table.num_unlabelled, table.row_names[3]) == (-1, 0, "007")


def sparse_crowd():
    votes = np.full((NUM_ROWS, 3), -1)
    votes[np.arange(NUM_ROWS), np.arange(NUM_ROWS) % 3] = LABELS
    votes[::5, 2] = 1
    raters = {f"rater_{x}": np.array([*CLASSES, None])[votes[:, x]] for x in range(3)}
    return votes, frame(label=None, id=range(NUM_ROWS), **raters, rater_3=None)


@pytest.mark.parametrize("label", [("rater_*",), ("rater_0,rater_1", "rater_2", "rater_3")])
def test_a_wide_sparse_crowd_with_an_empty_annotator(path, label):
    votes, wide = sparse_crowd()
    table = read(save(wide, path), label=label)
    np.testing.assert_array_equal(table.labels, votes)
    assert table.notes == ["No label comes from 'rater_3'."]


def test_a_long_crowd_gives_the_wide_one(path):
    votes, wide = sparse_crowd()
    long = wide.melt(["id", *CLASSES], var_name="rater", value_name="label")
    table = read(save(long, path), annotator="rater")
    np.testing.assert_array_equal(table.labels, votes)
    np.testing.assert_allclose(table.scores, LOGITS, rtol=1e-6)

    sparse = read(save(long.dropna(), path), annotator="rater")
    order = [int(sparse.row_names[row]) for row in range(NUM_ROWS)]
    np.testing.assert_array_equal(sparse.labels, votes[order])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cat": 9.5}, "scores in line 42 differ .* line 2"),
        ({"label": CLASSES[LABELS[0] - 1]}, "line 2 contradicts"),
    ],
)
def test_a_long_crowd_that_contradicts_itself(path, change, message):
    long = frame(id=range(NUM_ROWS), rater="a")
    with pytest.raises(ValueError, match=message):
        read(save(pd.concat([long, long[:1].assign(**change)]), path), annotator="rater")


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_list_of_labels_in_each_cell(tmp_path, suffix):
    lists = [[int(label)] * (1 + row % 2) for row, label in enumerate(LABELS)]
    table = read(save(frame(label=lists), tmp_path / f"t.{suffix}"))
    second = np.where(np.arange(NUM_ROWS) % 2, LABELS, -1)
    np.testing.assert_array_equal(table.labels, np.column_stack([LABELS, second]))
