import csv
import json
import pickle

import numpy as np
import pytest

from transts_jax.noise import load_matrix

MATRIX = np.array([[1, 0, 0], [0.25, 0.75, 0], [0.1, 0.3, 0.6]])
NAMES = ["T-shirt/top", "Ankle boot", "Café, small"]


@pytest.mark.parametrize("names", [[0, 1, 2], NAMES, [3, 5, 8]])
@pytest.mark.parametrize(
    ("corner", "index"),
    [([""], True), (["true"], True), ([], True), ([], False), (None, True), (None, False)],
    ids=["pandas", "named index", "no corner", "header alone", "index alone", "bare"],
)
def test_tables(tmp_path, names, corner, index):
    path = tmp_path / "m.csv"
    for delimiter, decimal, encoding, quoting in [
        (",", ".", "utf-8-sig", csv.QUOTE_MINIMAL),
        (",", ".", "utf-8", csv.QUOTE_ALL),
        (";", ",", "cp1252", csv.QUOTE_MINIMAL),
        ("\t", ".", "utf-16", csv.QUOTE_MINIMAL),
        (" ", ".", "utf-8", csv.QUOTE_MINIMAL),
    ]:
        with path.open("w", encoding=encoding, newline="") as file:
            writer = csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator="\r\n")
            if corner is not None:
                writer.writerow(corner + names)
            for name, row in zip(names, MATRIX, strict=True):
                cells = [f"{value:g}".replace(".", decimal) for value in row]
                writer.writerow([name, *cells] if index else cells)
        np.testing.assert_array_equal(load_matrix(path), MATRIX, err_msg=repr(delimiter))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("m.npy", lambda path: np.save(path, np.asfortranarray(MATRIX))),
        ("m.txt", lambda path: np.savetxt(path, MATRIX, header="from the audit")),
        ("m.tsv", lambda path: np.savetxt(path, MATRIX, delimiter="\t")),
        ("m.csv", lambda path: np.savetxt(path, MATRIX, delimiter=",\t")),
        ("m.txt", lambda path: path.write_text("   0  1  2\n0  1  0  0\n1 .25 .75 0\n2 .1 .3 .6")),
        ("M.CSV", lambda path: path.write_text("sep=,\n1, 0, 0,\n\n.25,.75,0,\n.1,.3,.6,\n,,,\n")),
        ("m.csv", lambda path: path.write_text("```csv\n1,0,0\n.25,.75,0\n.1,.3,.6\n```")),
        ("m.json", lambda path: path.write_text(json.dumps(MATRIX.tolist()), "utf-8-sig")),
        ("m.json", lambda path: path.write_text(json.dumps({"transition": MATRIX.tolist()}))),
        ("m.json", lambda path: path.write_text(json.dumps({"data": MATRIX.tolist()}))),
    ],
)
def test_other_writers(tmp_path, name, save):
    save(tmp_path / name)
    np.testing.assert_array_equal(load_matrix(str(tmp_path / name)), MATRIX)


@pytest.mark.parametrize("separator", [",", ",\t"])
def test_a_comma_between_whole_numbers_is_no_decimal_mark(tmp_path, separator):
    np.savetxt(path := tmp_path / "m.csv", np.eye(2), "%d", separator)
    np.testing.assert_array_equal(load_matrix(path), np.eye(2))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.csv", None, "No such file"),
        ("m.xlsx", b"", "must end in one of"),
        ("m.csv", b"\n", "empty"),
        ("m.csv", b"0.9,0.1\n0.2,0.8\n0.5,0.5", "square"),
        ("m.csv", b"Noise\n,a,b\na,1,0\nb,0,1", "only one header row"),
        ("m.csv", b"0.9,0.1\n1", "row 1 has length 1"),
        ("m.csv", b",0.1\n0.2,0.8", r"\[0, 0\] is ''"),
        ("m.csv", b"0.9,0.1\n20%,80%", r"\[1, 0\] is '20%'"),
        ("m.txt", b"0.9 nan\n0.2 0.8", "not a finite number"),
        ("m.csv", b",cat,dog\ndog,0.1,0.9\ncat,0.8,0.2", "different orders"),
        ("m.json", b"[[1, 0], [0, 1]", "not valid JSON"),
        ("m.json", b"[[1, null], [0, 1]]", "None"),
        ("m.json", b'{"0": {"0": 1}}', "list of rows"),
        ("m.npy", b"", "numpy.save"),
        ("m.npy", pickle.dumps(MATRIX), "numpy.save"),
        ("m.npy", MATRIX.astype(object), "numpy.save"),
        ("m.npy", MATRIX[0], r"shape \(3,\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, name, content, message):
    if isinstance(content, bytes):
        (tmp_path / name).write_bytes(content)
    elif content is not None:
        np.save(tmp_path / name, content)
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        load_matrix(tmp_path / name)
