import numpy as np
import pytest
from scipy.special import expit

from tests.data.formats import CreatesAFile
from tests.tables.samples import CLASSES, LABELS, LOGITS, PROBS, frame, read, save
from transts_jax.tables import table_file

CLEAN = frame().to_csv(index=False)


def assert_refused(path, message, *arguments, **layout):
    with pytest.raises(ValueError, match=message) as caught:
        read(path, *arguments, **layout)
    assert str(caught.value).startswith(f"{path}: ")
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n\n", "empty"),
        ("cat,dog,label\n", "no rows"),
        (CLEAN.replace("label", "target"), "no column 'label' for --label, only .*'target'"),
        (CLEAN + "0.5,0.", "cut short: line 42 has 2 of 4"),
        (CLEAN + '1,2,3,"ca', "quote in line 42"),
        (CLEAN + '1,2,3,"cat\n', "quote in line 42"),
        (CLEAN + "1,2,3,4,cat\n", "Line 42 has 5 cells"),
        (CLEAN + "1,2,#DIV/0!,cat\n", "'dog' in line 42 is '#DIV/0!'"),
        (CLEAN + "1,2,,cat\n", "'dog' in line 42 is empty"),
        (CLEAN + "nan,2,3,cat\n", "'cat' in line 42 is 'nan'"),
        (CLEAN + "inf,2,3,cat\n", "line 42 is not finite"),
        (CLEAN + "1,2,3,7\n", "'7' in line 42 is outside 0 to 2"),
        (CLEAN + "1,2,3,1.5\n", "'1.5' in line 42"),
        (CLEAN.replace("dog,label", "cat,label"), "Two columns"),
        (CLEAN.encode("utf-16")[:-1], "cut short"),
        (frame(label="").to_csv(), "No row has a label"),
        ("text,label\nhello,cat\n", "holds scores"),
        (b"PK\3\4" + bytes(200), "not text"),
    ],
    ids=lambda value: value if len(value) < 45 else "",
)
def test_bad_text(tmp_path, content, message):
    assert_refused(save(content, tmp_path / "t.csv"), message)


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "xlsx", "npy", "npz"])
def test_a_truncated_file(tmp_path, suffix):
    path = save(frame(), tmp_path / f"t.{suffix}")
    assert_refused(save(path.read_bytes()[:-30], path), "cut short")


def test_a_missing_file_and_an_unknown_format(tmp_path):
    assert_refused(tmp_path / "t.csv", "no such file")
    assert_refused(save(CLEAN, tmp_path / "t.pkl"), "Save it as one of .csv")


def test_nothing_is_unpickled(tmp_path):
    objects = np.array([CreatesAFile(tmp_path / "unpickled")])
    np.save(tmp_path / "t.npy", objects)
    np.savez(tmp_path / "t.npz", logits=LOGITS, label=objects)
    assert_refused(tmp_path / "t.npy", "never unpickled")
    assert_refused(tmp_path / "t.npz", "never unpickled")
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    "table",
    [
        frame(PROBS),
        frame(PROBS, range(3), LABELS)[:2],
        frame(PROBS.round(1)),
        frame(100 * PROBS),
        frame(expit(LOGITS[:, 0]), ["score"], LABELS % 2),
    ],
)
def test_probabilities_declared_as_logits(tmp_path, table):
    assert_refused(save(table, tmp_path / "t.csv"), "not logits. Pass --kind probs")


def test_what_is_not_a_distribution(tmp_path):
    path = tmp_path / "t.csv"
    assert_refused(save(frame(), path), "line 2 is not a probability.*--kind logits", "probs")
    lacking = frame(PROBS[:, :2].round(2), CLASSES[:2], LABELS % 2)
    assert_refused(save(lacking, path), "line 2 sum to", "probs")


@pytest.mark.parametrize("suffix", ["csv", "npy"])
def test_too_many_classes(tmp_path, suffix):
    path, wide = tmp_path / f"t.{suffix}", np.full((2, table_file.MOST_COLUMNS + 1), 0.5)
    np.save(path, wide) if suffix == "npy" else np.savetxt(path, wide, "%g", ",")
    assert_refused(path, "60,001 .* the limit is")


def test_too_many_rows_are_refused_before_they_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(table_file, "MOST_ROWS", 30_000)
    # Reading to the end would raise another error.
    content = "a,b,label\n" + "0.5,1.5,a\n" * 100_000 + '"'
    assert_refused(save(content, tmp_path / "t.csv"), "rows, and the limit is 30,000")
