import math

import openpyxl
import pytest

from colloca import InputError
from colloca.problem.tables import read_columns


def read(tmp_path, text):
    (tmp_path / "points.csv").write_bytes(text.encode())
    return {name: column.tolist() for name, column in read_columns(tmp_path / "points.csv", ["t", "x"]).items()}


@pytest.mark.parametrize(
    "text",
    [
        "t,x\n0.5,1.25\n0,-2\n",
        "\ufefft,x\r\n0.5,1.25\r\n0,-2",
        "X; T\n1,25; 0,5\n;\n−2; 0\n",
        "Values at t and x\n\nt\tx\tnote\n0.5\t1.25\tfirst\n0\t-2\t\n",
        "# t   x\n0.5   1.25\n\n  0  -2e0\n",
        '"t","x"\n"0,5","1,25"\n"0","-2"\n',
    ],
)
def test_forms_that_people_save(tmp_path, text):
    assert read(tmp_path, text) == {"t": [0.5, 0], "x": [1.25, -2]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("t,y\n0,1\n", "header 't,x'"),
        ("t,x\n0,5,1,25\n", "row 2 has 4 cells"),
        ("t,x\n0,1\n0,3 m\n", "row 3, column 'x': '3 m'"),
        ("t,x\n0,\n", "row 2, column 'x'"),
        ("t,x\n#DIV/0!,1\n", "row 2, column .t."),
        ("t,x\n#N/A,1\n", "row 2, column .t."),
        ('t,x\n0,"1,250"\n', "thousands"),
        ("t,x,x\n0,1,2\n", "two columns"),
    ],
)
def test_unclear_files_are_refused(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, text)


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in ["Trial 3"], [], [None, " T [s]", "x (m)"], [None, 0.5, 1.25], [], [None, 1, None]:
        book.active.append(row)
    book.save(tmp_path / "log.xlsx")
    columns = read_columns(tmp_path / "log.xlsx", ["t"], ["x"])
    assert [*columns["t"], *columns["x"]] == pytest.approx([0.5, 1, 1.25, math.nan], nan_ok=True)


def test_columns_by_number_and_by_case(tmp_path):
    (tmp_path / "bare.txt").write_text("0.5 7 1.25\n0\t8  -2\n")
    assert read_columns(tmp_path / "bare.txt", ["t"], ["x"], {"t": 1, "x": 3})["x"].tolist() == [1.25, -2]
    (tmp_path / "both.csv").write_text("T,t\n300,1\n")
    assert {name: column[0] for name, column in read_columns(tmp_path / "both.csv", ["t"], ["T"]).items()} == {
        "t": 1,
        "T": 300,
    }
