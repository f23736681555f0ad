from xml.etree import ElementTree

import meshio
import numpy as np
import pytest
import xarray
from typer.testing import CliRunner

import colloca
from colloca.cli.main import app
from colloca.results.page import report_page

RING = """unknowns = ["u"]
equations = ["laplace(u) = 4"]
conditions = ["u = x^2 + y^2 on boundary"]
domain.shape = "disk([0, 0], 1) - disk([0, 0], 0.5)"
"""


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ring")
    (folder / "ring.toml").write_text(RING)
    assert run("solve", folder / "ring.toml", "-o", folder / "run").exit_code == 0
    return folder / "run"


def test_vtu_cells_fill_the_shape(ring):
    run("export", ring, "--expr", "u", "--expr", "flux = -grad(u)", "--expr", "where(x < 0, u, 0)")
    mesh = meshio.read(ring / "solution.vtu")
    corners = mesh.points[mesh.cells_dict["triangle"], :2]
    assert np.linalg.det(corners[:, 1:] - corners[:, :1]).sum() / 2 == pytest.approx(0.75 * np.pi, 1e-3)
    assert mesh.point_data["u"] == pytest.approx(np.sum(mesh.points**2, axis=1), abs=1e-4)
    assert mesh.point_data["flux"] == pytest.approx(-2 * mesh.points, abs=1e-3)
    assert "solution-2.vtu" in run("export", ring).stdout


def test_netcdf_and_csv_leave_out_the_hole(ring, tmp_path):
    run("export", ring, "-o", tmp_path / "u.nc", "--points", 9, "--expr", "u/2")
    field = xarray.load_dataset(tmp_path / "u.nc")["u_2"]
    assert np.isnan(field.sel(x=0, y=0))
    assert float(field.sel(x=0.5, y=0)) == pytest.approx(0.125, abs=1e-4)
    run("export", ring, "-o", tmp_path / "u.csv", "--points", 9)
    x, y, u = np.loadtxt(tmp_path / "u.csv", delimiter=",", skiprows=1).T
    assert len(u) == int(field.count())
    assert u == pytest.approx(x**2 + y**2, abs=1e-4)
    assert "End it in .vtu" in run("export", ring, "-o", tmp_path / "u.xyz").stderr


def test_a_time_series(solved_heat, tmp_path):
    solved_heat.save(tmp_path)
    run("export", tmp_path, "--times", 3)
    last = ElementTree.parse(tmp_path / "solution.pvd").findall(".//DataSet")[-1]
    mesh = meshio.read(tmp_path / last.get("file"))
    assert float(last.get("timestep")) == 1
    assert mesh.point_data["u"] == pytest.approx(np.sin(np.pi * mesh.points[:, 0]) * np.exp(-0.1 * np.pi**2), abs=1e-5)
    assert solved_heat.to_xarray(points=5, times=2)["u"].dims == ("t", "x")
    assert "data:image/gif" in report_page(solved_heat)


def test_a_picture_shows_the_hole(ring):
    cover = colloca.load(ring).plot().axes[0].images[1].get_array()
    assert np.isfinite(cover.filled(np.nan)).mean() == pytest.approx(1 - 0.75 * np.pi / 4, 0.02)


def test_check_draws_the_places_and_spares_other_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ring.toml").write_text(RING)
    assert all("ring.places.png" in run("check", "ring.toml").stdout for _ in range(2))
    (tmp_path / "ring.places.png").write_text("mine")
    assert "ring.places-2.png" in run("check", "ring.toml").stdout
    assert (tmp_path / "ring.places.png").read_text() == "mine"
