"""The time to read and sample a mesh against its size, and the Schäfer–Turek drag.

python benchmarks/geometry.py
"""

import tempfile
import time

import numpy as np
import trimesh

import colloca
from colloca.examples import catalogue


def sampling() -> None:
    print("| Part | Triangles | Read, s | 10,000 inner and 10,000 surface points, s |\n|" + " --- |" * 4)
    parts = [("torus", trimesh.creation.torus(1, 0.3, 2 * count, count)) for count in (50, 158, 500)]
    parts += [("tube of slivers", trimesh.creation.annulus(0.5, 1, 2, sections=count)) for count in (1250, 12_500)]
    for name, mesh in parts:
        with tempfile.TemporaryDirectory() as folder:
            mesh.export(f"{folder}/part.stl")
            start, rng = time.perf_counter(), np.random.default_rng(0)
            problem = colloca.Problem(
                unknowns=["u"], equations=["laplace(u) = 0"], domain={"shape": f"mesh('{folder}/part.stl')"}
            )
        read = time.perf_counter()
        for patch in problem.domain.interior, *problem.domain.rims:
            patch.sample(10_000, rng)
        print(f"| {name} | {len(mesh.faces):,} | {read - start:.1f} | {time.perf_counter() - read:.1f} |", flush=True)


def drag() -> None:
    solution = colloca.solve(colloca.Problem.load(catalogue()["cylinder"]), tol=3e-3)
    print(f"{solution.summary()}\nDrag coefficient: {solution('drag', x=1, y=0.2):.5f}, against 5.5795")


if __name__ == "__main__":
    sampling()
    drag()
