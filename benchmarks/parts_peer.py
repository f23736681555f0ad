"""A part of `parts.py` by finite elements, in scikit-fem.

    python benchmarks/parts_peer.py PART FINENESS DEGREE POINTS.npy RESULT.npz

The result holds the fields at the points, and what the process had cost when the linear system was solved.
"""

import resource
import sys
from itertools import pairwise

import numpy as np
import skfem
from common import megabytes
from part_problems import Cantilever, Drawing, HeatSink, Plate, part_named
from scipy.sparse.linalg import splu
from skfem.models import laplace, mass, unit_load
from skfem.models.elasticity import linear_elasticity

ELEMENTS = {
    (2, 2): skfem.ElementTriP2,
    (2, 3): skfem.ElementTriP3,
    (2, 4): skfem.ElementTriP4,
    (3, 2): skfem.ElementTetP2,
}
CANDIDATES = 200  # elements with the nearest centroids, among which a point is looked for

Solved = tuple[skfem.Basis, np.ndarray]


def direct(matrix, rhs: np.ndarray) -> np.ndarray:
    """SuperLU, set for a symmetric positive definite matrix."""
    factors = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return factors.solve(rhs)


def multigrid(matrix, rhs: np.ndarray) -> np.ndarray:
    import pyamg

    solution, failed = pyamg.smoothed_aggregation_solver(matrix.tocsr()).solve(
        rhs, tol=1e-8, maxiter=2000, accel="cg", return_info=True
    )
    if failed:
        sys.exit("Conjugate gradients did not converge")
    return solution


def graded(breaks: list[float], count: int) -> np.ndarray:
    """`count` steps between each two breaks, which shrink toward both as the square of their number."""
    uniform = np.linspace(0, 1, count, endpoint=False)
    shares = uniform**2 / (uniform**2 + (1 - uniform) ** 2)
    return np.concatenate([*(low + (high - low) * shares for low, high in pairwise(breaks)), breaks[-1:]])


def cantilever(part: Cantilever, fineness: int, degree: int) -> Solved:
    along = part.length * np.linspace(0, 1, 4 * fineness + 1) ** 3
    mesh = skfem.MeshTri.init_tensor(along, graded([0, part.depth], fineness))
    basis = skfem.Basis(mesh, skfem.ElementVector(ELEMENTS[2, degree]()))
    lame = part.young * part.poisson / (1 - part.poisson**2)  # in plane stress
    shear = part.young / (2 * (1 + part.poisson))
    stiffness = linear_elasticity(lame, shear).assemble(basis)
    top = basis.boundary(lambda x: x[1] == part.depth)
    load = skfem.LinearForm(lambda v, _: -part.pressure * v[1]).assemble(top)
    clamped = basis.get_dofs(lambda x: x[0] == 0)
    return basis, skfem.solve(*skfem.condense(stiffness, load, D=clamped), solver=direct)


def heat_sink(part: HeatSink, fineness: int, degree: int) -> Solved:
    walls = [fin * part.pitch + side for fin in range(part.fins) for side in (0, part.thickness)]
    lines = [graded(walls, fineness), graded([0, part.base, 2 * part.base, part.height], fineness)]
    if part.depth:
        mesh = skfem.MeshTet.init_tensor(*lines, np.linspace(0, part.depth, fineness + 1))
    else:
        mesh = skfem.MeshTri.init_tensor(*lines)
    mesh = mesh.restrict(lambda x: (x[1] < part.base) | (x[0] % part.pitch < part.thickness))
    basis = skfem.Basis(mesh, ELEMENTS[mesh.dim(), degree]())
    heated = mesh.facets_satisfying(lambda x: x[1] == 0)
    cooled = np.setdiff1d(mesh.boundary_facets(), heated)
    matrix = part.conductivity * laplace.assemble(basis) + part.film * mass.assemble(basis.boundary(cooled))
    return basis, direct(matrix, part.flux * unit_load.assemble(basis.boundary(heated)))


def started_gmsh():
    import gmsh

    gmsh.initialize()
    gmsh.option.setNumber("General.Terminal", 0)
    return gmsh


def simplices(gmsh, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """Mesh Gmsh's model, and give the vertices and the elements as columns."""
    gmsh.model.mesh.generate(dimension)
    tags, coordinates, _ = gmsh.model.mesh.getNodes()
    places = np.zeros((tags.max() + 1, 3))
    places[tags] = coordinates.reshape(-1, 3)
    used, elements = np.unique(gmsh.model.mesh.getElements(dimension)[2][0], return_inverse=True)
    return places[used, :dimension].T.copy(), elements.reshape(-1, dimension + 1).T.copy()


def plate(part: Plate, fineness: int, degree: int) -> Solved:
    """A hole's rim has `fineness` quadratic arcs."""
    from scipy.spatial import KDTree

    holes = part.holes()
    gmsh = started_gmsh()
    geometry = gmsh.model.geo

    def polygon(corners: np.ndarray, size: float) -> int:
        points = [geometry.addPoint(x, y, 0, size) for x, y in corners]
        return geometry.addCurveLoop([geometry.addLine(*ends) for ends in pairwise([*points, points[0]])])

    angles = np.linspace(0, 2 * np.pi, fineness, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    outline = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * [part.columns, part.rows]
    rims = [polygon(hole[:2] + hole[2] * circle, 1.0) for hole in holes]
    geometry.addPlaneSurface([polygon(outline, 2 / fineness), *rims])
    geometry.synchronize()
    mesh = skfem.MeshTri2.from_mesh(skfem.MeshTri(*simplices(gmsh, 2)))

    centres = KDTree(holes[:, :2])
    facets = mesh.boundary_facets()
    x, y = mesh.p[:, mesh.facets[:, facets]].mean(axis=1)
    on_rims = facets[np.min([x, y, part.columns - x, part.rows - y], axis=0) > 1e-9]
    nodes = mesh.dofs.get_facet_dofs(on_rims).flatten()
    distances, nearest = centres.query(mesh.doflocs[:, nodes].T)
    centre = holes[nearest, :2].T
    mesh.doflocs[:, nodes] = centre + (mesh.doflocs[:, nodes] - centre) * holes[nearest, 2] / distances

    basis = skfem.Basis(mesh, ELEMENTS[2, degree](), intorder=2 * degree - 1)
    held = basis.get_dofs(on_rims).flatten()
    values = basis.zeros()
    values[held] = holes[centres.query(basis.doflocs[:, held].T)[1], 3]
    return basis, skfem.solve(*skfem.condense(laplace.assemble(basis), x=values, D=held), solver=direct)


def drawing(part: Drawing, fineness: int, degree: int) -> Solved:
    """The surface is meshed anew between its sharp edges, with `fineness` elements along the box's diagonal."""
    gmsh = started_gmsh()
    gmsh.merge(part.path)
    low, high = np.reshape(gmsh.model.getBoundingBox(-1, -1), (2, 3))
    size = np.linalg.norm(high - low) / fineness
    gmsh.model.mesh.classifySurfaces(np.radians(30), forReparametrization=True, curveAngle=np.radians(30))
    gmsh.model.mesh.createGeometry()
    geometry = gmsh.model.geo
    geometry.addVolume([geometry.addSurfaceLoop([tag for _, tag in gmsh.model.getEntities(2)])])
    geometry.synchronize()
    gmsh.option.setNumber("Mesh.MeshSizeMax", size)
    mesh = skfem.MeshTet(*simplices(gmsh, 3))
    basis = skfem.Basis(mesh, ELEMENTS[3, degree](), intorder=2 * degree - 2)
    hot = mesh.facets_satisfying(lambda x: x[0] < low[0] + 1e-4 * size, boundaries_only=True)
    cooled = np.setdiff1d(mesh.boundary_facets(), hot)
    film = skfem.FacetBasis(mesh, basis.elem, facets=cooled)
    matrix = laplace.assemble(basis) + part.film * mass.assemble(film)
    return basis, skfem.solve(*skfem.condense(matrix, x=basis.ones(), D=basis.get_dofs(hot)), solver=multigrid)


def values_at(basis: skfem.Basis, solution: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A row for each field. A point just outside the mesh takes the polynomial of the element that it is nearest to."""
    from scipy.spatial import KDTree

    corners = basis.mesh.p.T[basis.mesh.t.T]
    near = KDTree(corners.mean(axis=1)).query(points, min(CANDIDATES, len(corners)))[1]
    edges = (corners[near, 1:] - corners[near, :1]).swapaxes(-1, -2)
    local = np.linalg.solve(edges, (points[:, None] - corners[near, 0])[..., None])[..., 0]
    depth = np.minimum(local.min(axis=2), 1 - local.sum(axis=2))
    best = np.arange(len(points)), depth.argmax(axis=1)
    elements = near[best]
    local = local[best].T[:, :, None]
    for _ in range(4):  # Newton's method, for curved elements
        gap = points.T[:, :, None] - basis.mapping.F(local, elements)
        local = local + np.einsum("ijkl,jkl->ikl", basis.mapping.invDF(local, elements), gap)
    values = 0.0
    for number, dofs in enumerate(basis.element_dofs[:, elements]):
        shape = basis.elem.gbasis(basis.mapping, local, number, elements)[0]
        values += np.asarray(shape)[..., 0] * solution[dofs]
    return np.atleast_2d(values)


def main(name: str, fineness: str, degree: str, points: str, result: str) -> None:
    part = part_named(name)
    solver = {Cantilever: cantilever, HeatSink: heat_sink, Plate: plate, Drawing: drawing}[type(part)]
    basis, solution = solver(part, int(fineness), int(degree))
    usage = resource.getrusage(resource.RUSAGE_SELF)
    np.savez(
        result,
        values=values_at(basis, solution, np.load(points)),
        seconds=usage.ru_utime + usage.ru_stime,
        memory=megabytes(usage.ru_maxrss),
        unknowns=basis.N,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
