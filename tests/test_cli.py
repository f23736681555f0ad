import csv
import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

from colloca.cli.main import app


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_solve_then_eval(tmp_path):
    solved = run("solve", "helmholtz", "--set", "k=2*pi", "--tol", "1e-7")
    assert solved.exit_code == 0
    assert "Converged" in solved.stdout
    assert "residual" in solved.stderr
    assert "\x1b" not in solved.output
    assert json.loads((tmp_path / "helmholtz.run/report.json").read_text())["error_estimate"] <= 1e-7
    assert (tmp_path / "helmholtz.run/solution.png").read_bytes().startswith(b"\x89PNG")

    (tmp_path / "points.csv").write_text("y,x\n0.25,0.125\n")
    shown = run("eval", "helmholtz.run", "--points", "points.csv", "--expr", "max(u, 0)", "--expr", "-u_x/k")
    header, row = csv.reader(shown.stdout.splitlines())
    assert header == ["x", "y", "max(u, 0)", "(-u_x/k)"]
    assert list(map(float, row)) == pytest.approx([0.125, 0.25, np.sqrt(0.5), -np.sqrt(0.5)], abs=1e-6)


def test_a_second_run_keeps_the_first(tmp_path):
    run("solve", "beam")
    run("solve", "beam", "--seed", "1")
    assert [
        json.loads((tmp_path / name / "report.json").read_text())["seed"] for name in ("beam.run", "beam-2.run")
    ] == [0, 1]


def test_a_failure_exits_3_and_is_saved(tmp_path):
    (tmp_path / "free.toml").write_text(
        'title = "$x^$ [red]"\nunknowns = ["u"]\nequations = ["u_x = 1"]\ndomain.x = [0, 1]'
    )
    failed = run("solve", "free.toml", "-o", "out")
    assert failed.exit_code == 3
    assert "$x^$ [red]\nFailed" in failed.stdout
    assert json.loads((tmp_path / "out/report.json").read_text())["diagnosis"][0]["kind"] == "not-unique"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["solve", "helmholz"], "Did you mean 'helmholtz'"),
        (["solve", "advection", "--set", "betta=1"], "Did you mean 'beta'"),
        (["solve", "advection", "--set", "beta"], "NAME=VALUE"),
        (["solve", "advection", "--tol", "5"], "between 0 and 1"),
        (["eval", ".", "--points", "none.csv"], "not a run folder"),
        (["examples", "nothing"], "Choose from"),
    ],
)
def test_wrong_input_exits_2(arguments, words):
    refused = run(*arguments)
    assert refused.exit_code == 2
    assert words in refused.stderr


def test_examples_can_be_copied_and_checked():
    assert "Burgers shock" in run("examples").stdout
    assert run("examples", "burgers").stdout == "Wrote burgers.toml\n"
    assert run("examples", "burgers").stdout == "Wrote burgers-2.toml\n"
    understood = run("check", "burgers.toml").stdout
    assert "nonlinear, order 2" in understood
    assert "boundary: x = -1; x = 1" in understood


def test_the_report_is_self_contained_and_keeps_text_as_text(tmp_path):
    run("examples", "helmholtz")
    file = tmp_path / "helmholtz.toml"
    file.write_text(file.read_text().replace("Helmholtz standing wave", "<script>alert(1)</script>"))
    run("solve", "helmholtz.toml")
    assert run("report", "helmholtz.run").exit_code == 0
    page = (tmp_path / "helmholtz.run/report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "http:" not in page
    assert page.count('src="data:image/png') == page.count("<img") >= 2
    assert "<msup><mi>k</mi><mn>2</mn></msup>" in page
    assert "Converged" in page


def test_compare_lists_errors_and_refusals(tmp_path):
    shown = run("compare", "beam", "--methods", "auto,plain,causal", "--time", "10")
    rows = {cells[1]: cells[2:] for line in shown.stdout.splitlines() if len(cells := re.split(r" *\| *", line)) > 2}
    assert (rows["auto"][0], rows["causal"][0]) == ("converged", "refused")
    assert float(rows["auto"][2]) < 1e-6
    assert "<table>" in (tmp_path / "beam.comparison/comparison.html").read_text(encoding="utf-8")
    assert (tmp_path / "beam.comparison/comparison.png").exists()
