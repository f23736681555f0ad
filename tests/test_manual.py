"""The manual's snippets run as they stand."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from colloca import Problem
from colloca.cli.main import app
from colloca.examples import catalogue
from colloca.problem.checks import check
from colloca.strategies.recipe import recipe_for

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_commands_and_programs_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if named := re.search(r"Save this as `(.*?)`", PAGES[page]):
        Path(named[1]).write_text(blocks(page, "toml")[0], encoding="utf-8")
    for line in re.findall(r"^colloca (.*)", "".join(blocks(page, "sh")), re.MULTILINE):
        assert CliRunner().invoke(app, shlex.split(line, comments=True), catch_exceptions=False).exit_code == 0
    exec("\n".join(blocks(page, "python")), names := {"__name__": __name__})
    assert names["solution"].status == "converged"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml") and page != "inverse.md"])
def test_problem_files_are_sound(page):
    """Those of inverse.md are solved with the tests of fits."""
    for entries in map(tomllib.loads, blocks(page, "toml")):
        around = {} if "unknowns" in entries else tomllib.loads(catalogue()["burgers"].read_text(encoding="utf-8"))
        check(problem := Problem(**around | entries))
        assert recipe_for(problem, {}).name


def test_the_gallery_shows_every_example():
    assert set(re.findall(r"gallery/(.*)\.png", PAGES["gallery.md"])) == set(catalogue())
