"""The loop of `plan`, `audit` and `apply`, with sheets as people save them."""

import json
import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest

import transts_jax as tj
from tests import reference
from transts_jax.cli import main

pytestmark = pytest.mark.usefixtures("optimised")

NAMES = np.array(["ant", "Big bee", "=cow", "dög", "NA"])
CASE = reference.plant(2000, spread=8.0)
TABLE = ["scores.csv", "--label", "label", "--kind", "logits"]
FRAME = pd.DataFrame(CASE.logits, columns=[f"logit_{name}" for name in NAMES]).assign(
    id=[f"{row:05}" for row in range(2000)],
    text=[f'=SUM(A{row}), "é"' for row in range(2000)],
    region=np.where(np.arange(2000) % 3, "north", "south"),
    pred=NAMES[CASE.logits.argmax(axis=1)],
    predictedLabel=NAMES[CASE.logits.argmax(axis=1)],
    label=NAMES[CASE.labels],
)


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checks")
    FRAME.to_csv(folder / "scores.csv", index=False)
    main(["plan", str(folder / "scores.csv"), *TABLE[1:], "--out", str(folder / "checks.csv")])
    return folder


@pytest.fixture
def run(planned, tmp_path, capsys, monkeypatch):
    shutil.copytree(planned, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(command, flags):
        capsys.readouterr()
        main([command, *TABLE, *flags.split()])
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in flags else " ".join(printed.split())

    return run


def filled(path="checks.csv"):
    read = pd.read_excel if path.endswith("xlsx") else pd.read_csv
    sheet = read(path, dtype=str, keep_default_na=False)
    return sheet.assign(true_class=NAMES[CASE.clean_labels[sheet["id"].astype(int)]])


def test_the_sheet_is_shuffled_hides_the_answer_and_keeps_text_as_text(run):
    sheet = pd.read_csv("checks.csv", dtype=str)
    assert list(sheet) == ["check_id", "id", "text", "region", "true_class"]
    rows = sheet["id"].astype(int)
    assert rows.tolist() == tj.load_plan("checks.plan.json").rows.tolist() != sorted(rows)
    assert sheet["text"].tolist() == ["'" + text for text in FRAME["text"][rows]]
    assert sheet["true_class"].isna().all()


def test_a_second_round_in_a_workbook_and_the_rules_on_new_rows(run):
    run("plan", "--extend checks.plan.json --rows 100 --out more.xlsx --show label,prediction")
    book = openpyxl.load_workbook("more.xlsx")
    assert [cell.value for cell in book["checks"][1]][-3:] == [
        "given_label",
        "prediction",
        "true_class",
    ]
    assert book["checks"]["C2"].data_type == "s"
    assert [row[0].value for row in book["choices"]] == NAMES.tolist()
    for (cell,), answer in zip(
        book["checks"]["G2:G101"], filled("more.xlsx")["true_class"], strict=True
    ):
        cell.value, cell.data_type = answer, "s"
    book.save("more.xlsx")
    filled().to_csv("checks.csv", index=False)
    flags = "--answers checks.csv --answers more.xlsx --precision 90% --by region --out model.json"
    found = run("audit", f"{flags} --per-class --against scores.csv --json")
    assert (found["basis"], found["num_checked"], found["gap"]["value"]) == ("verified", 300, 0)
    assert [(x["name"], x["num_rows"]) for x in found["slices"]] == [
        ("north", 1333),
        ("south", 667),
    ]
    assert list(found["recall"]) == NAMES.tolist()

    main(["apply", "model.json", "scores.csv", "--out", "new.parquet"])
    new, calibrator = pd.read_parquet("new.parquet"), tj.load("model.json")
    np.testing.assert_array_equal(new["accept"], calibrator.threshold.accept(CASE.logits))
    assert new["accept"].mean() == pytest.approx(found["threshold"]["share"])
    assert new["accept"].any()
    members = calibrator.sets.predict(CASE.logits)
    assert [set(x.split("|")) - {""} for x in new["set"]] == [set(NAMES[x]) for x in members]
    assert new["class"].tolist() == NAMES[calibrator.predict_top(CASE.logits)[0]].tolist()


SAVED = {
    "sorted, in a European Excel": lambda x: x.sort_values("id").to_csv(
        "checks.csv", sep=";", encoding="cp1252", index=False, lineterminator="\r\n"
    ),
    "typed carelessly": lambda x: x.assign(true_class=" " + x["true_class"].str.upper()).to_csv(
        "checks.csv"
    ),
    "only two columns, as Unicode text": lambda x: x[["true_class", "check_id"]].to_csv(
        "checks.csv", sep="\t", encoding="utf-16", index=False
    ),
    "with a row twice": lambda x: pd.concat([x, x[:1]]).to_csv("checks.csv", index=False),
}


@pytest.mark.parametrize("form", SAVED)
def test_answers_are_read_as_they_were_saved(run, form):
    SAVED[form](filled())
    plan = tj.load_plan("checks.plan.json")
    answers = np.where(np.isin(np.arange(2000), plan.rows), CASE.clean_labels, -1)
    expected = tj.audit(CASE.logits, CASE.labels, verified_labels=answers, plan=plan).noise_rate()
    found = run("audit", "--answers checks.csv --json")
    assert found["noise_rate"] == pytest.approx(expected._asdict(), abs=1e-3)


def test_a_labelling_tools_export_with_deleted_rows_counts_them_as_open(run):
    export = filled()[5:].rename(columns={"true_class": "choice"})
    export["choice"] = [[name] for name in export["choice"]]
    export.to_json("export.jsonl", orient="records", lines=True)
    words = run("audit", "--answers export.jsonl --answer-column choice --plan checks.plan.json")
    assert "verified by 195 of the 2,000 rows" in words
    assert "Answer the 5 open checks" in words


def test_without_answers_nothing_is_called_verified(run):
    words = run("audit", "--precision 0.9")
    assert "The model seems right in" in words
    assert "transts plan --rows" in words
    assert "is verified" not in words
    assert "verified at" not in words


def test_evaluate_and_the_report_use_the_answers(run, tmp_path):
    filled().to_csv("checks.csv", index=False)
    found = run("evaluate", "--answers checks.csv --json")
    assert found["basis"] == "verified"
    accuracy = np.mean(CASE.logits.argmax(axis=1) == CASE.clean_labels)
    assert found["accuracy"] == pytest.approx(accuracy, abs=0.04)
    run("report", "--answers checks.csv --by region --methods auto")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.index("verified by 200 of") < page.index("can be automated") < page.index("north")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: x.assign(true_class=""), "No row has an answer"),
        (lambda x: x.assign(true_class="zebra"), "'zebra' in line 2 is not one of the classes"),
        (lambda x: x.assign(true_class=1), "'1' in line 2 is not one of the classes"),
        (lambda x: x.drop(columns="check_id"), "needs the one column 'check_id'"),
        (lambda x: x.assign(check_id="check_0000_1"), "is not in the plan"),
        (lambda x: pd.concat([x, x.assign(true_class="ant")]), "contradicts an earlier one"),
    ],
)
def test_a_bad_sheet_is_named(run, change, words):
    change(filled()).to_csv("checks.csv", index=False)
    with pytest.raises(SystemExit, match=words):
        run("audit", "--answers checks.csv")


def test_answers_are_never_overwritten_or_used_with_another_table(run):
    filled().to_csv("checks.csv", index=False)
    with pytest.raises(SystemExit, match="exists"):
        run("plan", "--out checks.csv")
    with pytest.raises(SystemExit, match="also an input"):
        run("audit", "--answers checks.csv --out checks.plan.json")
    FRAME[::-1].to_csv("scores.csv", index=False)
    with pytest.raises(SystemExit, match="made for other rows"):
        run("audit", "--answers checks.csv")


def test_every_tab_of_a_split_workbook_is_read(run):
    sheet = filled()[["check_id", "true_class"]].replace("=cow", "'=cow")
    with pd.ExcelWriter("checks.xlsx") as book:
        sheet[:80].to_excel(book, sheet_name="first")
        sheet[80:].to_excel(book, sheet_name="second")
        pd.DataFrame({"notes": [1, 2]}).to_excel(book, sheet_name="notes")
    assert run("audit", "--answers checks.xlsx --json")["num_checked"] == 200


def test_a_declared_sample_with_skipped_rows_is_refused(run):
    checked = np.where(np.arange(2000) < 200, NAMES[CASE.clean_labels], "")
    checked[:20] = "?"
    FRAME.assign(checked=checked).to_csv("scores.csv", index=False)
    with pytest.raises(SystemExit, match="drawn but not answered"):
        run("audit", "--verified checked --random-sample")


def test_classes_that_count_from_1_do_so_in_the_sheet_and_the_decisions(run):
    table = pd.DataFrame(CASE.logits).add_prefix("z").assign(label=CASE.labels + 1)
    table.to_csv("scores.csv", index=False)
    run("plan", "--label-base 1 --out ones.csv")
    sheet = pd.read_csv("ones.csv")
    sheet.assign(true_class=CASE.clean_labels[sheet["line"] - 2] + 1).to_csv("ones.csv")
    found = run("audit", "--label-base 1 --answers ones.csv --per-class --out model.json --json")
    assert list(found["recall"]) == list("12345")
    main(["apply", "model.json", "scores.csv", "--out", "new.csv"])
    agreement = np.mean(pd.read_csv("new.csv")["class"] == CASE.clean_labels + 1)
    assert agreement == pytest.approx(found["calibrated"]["accuracy"], abs=0.04)
