"""Tables and meshes as people and programs save them: the right values, or a message that names the cause."""

import datetime
import re
import struct
import zipfile

import numpy as np
import openpyxl
import pytest
import trimesh

import colloca
from colloca import InputError, Problem
from colloca.geometry.meshes import read_mesh
from colloca.problem.tables import read_columns, read_table

NUMBERED = {"t": 1, "x": 2}


def read(tmp_path, content, headings=None, name="table.csv"):
    if content is not None:
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    columns = read_columns(tmp_path / name, ["t", "x"], [], headings)
    return columns["t"].tolist(), columns["x"].tolist()


@pytest.mark.parametrize(
    ("text", "headings"),
    [
        ("id,t,x\n#0,1,1.5\n# set aside,7,7\n1,1200,2\n", None),
        ("t,x\n1,1.5\n#7,7\n1200,2\n", None),
        ("time,height,note\n1,1.5,ok\n1200,2,\n", NUMBERED),
        ("Run 3\nrate,10\n\n1,1.5,ok\n1200,2,\n", NUMBERED),
        ("1,0 1,5\n1200 2\n", NUMBERED),
        ('"t\n(s)","x\n(m)",note\n1,1.5,"two\nlines"\n1200,2,\n', None),
        ("t,x\n(s),[m]\n1,1.5\n1200,2\n", None),
        ("t,x,note\nmin,-,text\n1,1.5\n1200,2\n", None),
        ("t (s)  x [kg m]\n1 1.5D+00\n1.2e3 2\n", None),
        ("t;x\n1,0;1,500\n1.200,0;2\n", None),
        ("t;x\n1;1,5\n1\xa0200;2\n", None),
        ('t,x\n1.0,1.500\n"1,200.0",2\n', None),
        ("t,x,\n1,1.5,a note\n1200,2,\n", None),
    ],
)
def test_every_row_is_read(tmp_path, text, headings):
    assert read(tmp_path, text, headings) == ([1, 1200], [1.5, 2])


@pytest.mark.parametrize(
    ("content", "headings", "words"),
    [
        ("t;x\n900;48,4\n1.200;41,6\n", None, "row 3, column 't'.*thousands"),
        ("t;x\n900;48.4\n1,200;41.6\n", None, "row 3, column 't'.*thousands"),
        ("t;x\n900;48\n1.200;41\n", None, "thousands"),
        ("t,x\nN/A,N/A\n1,2\n", None, "row 2, column 't'"),
        ("t,x,\n2,77,4\n", None, "row 2 has 3 cells but the header has 2"),
        ("time,height\n2,77,4\n", NUMBERED, "row 2 has 3 cells"),
        ("time,height\n2,n/a\n3,4\n", NUMBERED, "row 2, column '2'"),
        ('t,x,note\n1,2,"\n3,4,"\n5,6,\n', None, "row 2 opens a quotation mark"),
        ('t,x,note\n1,2,"oops\n3,4,\n', None, "row 2 opens a quotation mark"),
        ('t,x\n1,"' + "7" * 140_000 + '"\n', None, "row 2 has a cell of more than"),
        ("t,x\n1," + "a" * 90_000 + "\n", None, "'a{40}…' is not a number"),
        ("t,x (°C)\n1,2\n".encode("cp1252"), None, "CSV UTF-8"),
        ("t,x\n1,2\n".encode("utf-16-le"), None, "CSV UTF-8"),
        ("t,x\n01/02/2024,1\n02/02/2024,1\n", None, "row 3.*day first or the month first"),
        ("t,x\n12:30,1\n12:31,1\n", None, "hours and minutes"),
        ("t,x\n23:59:00,1\n00:01:00,1\n", None, "row 3.*no date"),
        ("t,x\n00:02:00,1\n00:05:00,1\n", None, "since a start"),
        ("t,x\n2024-02-28,1\n2024-02-30,1\n", None, "row 3.*not a date"),
        ("t,x\n2024-02-28,1\n7,1\n", None, "row 3.*not a date"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_what_is_unclear_is_refused(tmp_path, content, headings, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, content, headings)


@pytest.mark.parametrize(
    ("first", "second", "seconds"),
    [
        ("2024-02-28 23:59:30", "2024-03-01T00:00:00.5", 86_430.5),
        ("2024-03-31T01:30:00+01:00", "2024-03-31T03:30:00+02:00", 3600),
        ("01.02.2024", "02.02.2024 00:01", 86_460),
        ("1/31/2024 11:59 PM", "2/1/2024 12:01 AM", 120),
        ("01/02/2024 10:00", "01/02/2024 11:00", 3600),
        ("31-Jan-2024", "1-Feb-2024", 86_400),
        ("14:30:00", "14:31:05", 65),
    ],
)
def test_dates_are_seconds_from_the_first_row(tmp_path, first, second, seconds):
    assert read(tmp_path, f"t,x\n{first},1\n{second},2\n") == ([0, seconds], [1, 2])


def workbook(path, rows, hidden=()):
    book = openpyxl.Workbook()
    for row in hidden:
        book.active.append(row)
    sheet = book.create_sheet() if hidden else book.active
    book.worksheets[0].sheet_state = "hidden" if hidden else "visible"
    book.active = sheet
    for row in rows:
        sheet.append(row)
    book.save(path)


def rewrite(path, pattern, replacement):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, re.sub(pattern, replacement, part))


def test_a_workbook_is_read_as_it_is_seen(tmp_path):
    start = datetime.datetime(2024, 2, 1, 8)
    rows = [["t", "x"], [start, 1.125], [start + datetime.timedelta(days=1, seconds=5), 200]]
    workbook(tmp_path / "log.xlsx", rows, hidden=[["t", "x"], [7, 7]])
    rewrite(tmp_path / "log.xlsx", rb'<dimension ref="[^"]*"', b'<dimension ref="A1:B2"')
    assert read(tmp_path, None, name="log.xlsx") == ([0, 86_405], [1.125, 200])


@pytest.mark.parametrize("stored", [b"<v></v>", b"<v>0</v>"])
def test_a_formula_needs_its_result(tmp_path, stored):
    workbook(tmp_path / "log.xlsx", [["t", "x"], [1, 2], [2, "=B2+1"]])
    rewrite(tmp_path / "log.xlsx", rb"<v ?/>|<v></v>", stored)
    with pytest.raises(InputError, match=r"cell B3 has never been computed.*save it"):
        read_columns(tmp_path / "log.xlsx", ["t"], ["x"])
    rewrite(tmp_path / "log.xlsx", stored, b"<v>3</v>")
    assert read(tmp_path, None, name="log.xlsx") == ([1, 2], [2, 3])


def heated(tmp_path, text, end):
    (tmp_path / "q.csv").write_text(text, encoding="utf-8")
    define = {"q": {"table": str(tmp_path / "q.csv")}}
    return Problem(
        unknowns=["E"], equations=["E_t = q"], conditions=["E = 0 at t = 0"], domain={"t": (0, end)}, define=define
    )


def test_a_value_without_its_place_is_refused(tmp_path):
    with pytest.raises(InputError, match="q = 5 has no t"):
        heated(tmp_path, "t,q\n0,1\n,5\n2,1\n", 2)


def test_headings_are_converted_only_in_a_problem_with_units(tmp_path):
    text = "t (min),q [kW]\n0,1\n2,3\n"
    colloca.solve(heated(tmp_path, text, "2[min]"), output=tmp_path / "run")
    assert colloca.load(tmp_path / "run")("E", t=120) == pytest.approx(240e3, rel=1e-3)
    assert colloca.load(tmp_path / "run")("q", t=60) == pytest.approx(2000)
    bare = heated(tmp_path, text, 2)
    assert colloca.solve(bare)("E", t=2) == pytest.approx(4, rel=1e-3)
    assert "t from 't (min)'" in bare.files.unconverted()[0]
    (tmp_path / "k.csv").write_text("x,k (W/(m K))\n0,1\n")
    assert read_table(tmp_path / "k.csv", ["x", "k"]).headings == {"k": "k (W/(m K))"}


def square(tags, version="4.1", partitioned=False, binary=False):
    """A unit square of two triangles, as Gmsh writes it. `tags` are the groups of its bottom, right, top and left."""

    def line(codes, *values):
        if binary:
            return struct.pack("<" + codes.replace("n", "Q"), *values)
        return " ".join(map(str, values)).encode() + b"\n"

    def entity(dimension, tag, groups):
        start = ("iiini", tag, dimension, tag, 1, 1) if partitioned else ("i", tag)
        codes = start[0] + "d" * 6 + "n" + "i" * len(groups) + "n"
        return line(codes, *start[1:], *[0] * 6, len(groups), *groups, 0, *[0] * (version == "4.2"))

    entities = line("nnnn", 0, 4, 1, 0) + b"".join(entity(1, tag, each) for tag, each in enumerate(tags, 1))
    nodes = line("nnnn", 1, 4, 10, 40) + line("iiin", 2, 1, 0, 4) + b"".join(line("n", tag) for tag in (10, 20, 30, 40))
    sides = [(10, 20), (20, 30), (30, 40), (40, 10)]
    sections = {
        "MeshFormat": f"{version} {int(binary)} 8\n".encode() + (line("i", 1) if binary else b""),
        "PhysicalNames": b'2\n1 1 "pipe"\n2 1 "pipe"\n',
        "PartitionedEntities" if partitioned else "Entities": (line("n", 1) + line("n", 0)) * partitioned
        + entities
        + entity(2, 1, [1]),
        "Nodes": nodes + b"".join(line("ddd", x, y, 0) for x, y in [(0, 0), (1, 0), (1, 1), (0, 1)]),
        "Elements": line("nnnn", 5, 6, 1, 6)
        + b"".join(line("iiin", 1, tag, 1, 1) + line("nnn", tag, *ends) for tag, ends in enumerate(sides, 1))
        + line("iiin", 2, 1, 2, 2)
        + line("nnnn", 5, 10, 20, 30)
        + line("nnnn", 6, 10, 30, 40),
    }
    return b"".join(
        b"$%s\n%s%s$End%s\n" % (n.encode(), part, b"\n" * binary, n.encode()) for n, part in sections.items()
    )


@pytest.mark.parametrize(
    "form", [{}, {"version": "4.2"}, {"partitioned": True}, {"binary": True}, {"binary": True, "partitioned": True}]
)
def test_every_gmsh_group_keeps_its_members_and_its_name(tmp_path, form):
    (tmp_path / "square.msh").write_bytes(square([[1], [7, -1], [8, 7], []], **form))
    arrays = {key: part.tolist() for key, part in read_mesh(tmp_path / "square.msh").items()}
    assert arrays["on:pipe"] == [[0, 1], [1, 2]]
    assert arrays["on:group7"] == [[1, 2], [2, 3]]
    assert arrays["on:group8"] == [[2, 3]]
    assert arrays["inside:pipe"] == arrays["facets"] == [[0, 1], [0, 3], [1, 2], [2, 3]]


def test_another_gmsh_format_names_the_setting(tmp_path):
    (tmp_path / "square.msh").write_bytes(square([[], [], [], []], version="4"))
    with pytest.raises(InputError, match="MshFileVersion"):
        read_mesh(tmp_path / "square.msh")


def stl(path, *solids):
    texts = [trimesh.exchange.stl.export_stl_ascii(solid).replace("solid ", "solid Gehäuse") for solid in solids]
    path.write_bytes("\n".join(texts).encode("latin-1"))
    return path


def test_one_surface_in_several_solids(tmp_path):
    cube = trimesh.creation.box()
    halves = [trimesh.Trimesh(cube.vertices, faces) for faces in np.split(cube.faces, 2)]
    arrays = read_mesh(stl(tmp_path / "cube.stl", *halves))
    assert (len(arrays["vertices"]), len(arrays["facets"])) == (8, 12)


def test_solids_may_touch_and_have_cavities_but_not_overlap(tmp_path):
    def box(low, high):
        return trimesh.creation.box(bounds=[low, high])

    cube, cavity = box([0, 0, 0], [1, 1, 1]), box([0.2] * 3, [0.6] * 3)
    cavity.invert()
    assert len(read_mesh(stl(tmp_path / "fine.stl", cube, cavity, box([1, 0.2, 0.2], [2, 0.5, 0.5])))["facets"]) == 36
    with pytest.raises(InputError, match="solids overlap"):
        read_mesh(stl(tmp_path / "overlap.stl", cube, box([0.9, 0.4, 0.4], [2, 0.6, 0.6])))
