"""Merging cells that a front or a starting layer has left behind."""

import numpy as np

from colloca.arrays import Floats
from colloca.discretise.collocation import Discretisation
from colloca.geometry.tree import Tree
from colloca.networks.cellwise import Slab
from colloca.partition.mesh import gauss_rule

_SHARE = 0.05  # of what each cell may add to the error. Merging any sooner would have them split again at once
_ROUNDS = 4


def coarsened(discretisation: Discretisation, vector: Floats, allowed: Floats, errors: Floats, first: Tree) -> Tree:
    """Merge pairs of whole cells that one network fits as well, but none that the `first` tree has.

    `allowed` is each field's error, and `errors` are the cells' local ones over that.
    """
    mesh = discretisation.mesh
    network = discretisation.space.network
    weights = discretisation.space.network_weights(discretisation.space.split(vector)[0])
    slab = Slab(mesh.cells, discretisation.degree, weights[None] / allowed[:, None])
    each = _SHARE / np.sqrt(len(mesh.cells))
    busy = mesh.cells.anchors[(errors > each) | mesh.cut]
    zero = [(0,) * network.dimension]
    _, unit, shares = gauss_rule(-np.ones((1, network.dimension)), np.ones((1, network.dimension)), mesh.order)
    shares = shares / shares.sum()
    outputs = network.table(unit, zero)[0]
    tree = mesh.tree
    for _ in range(_ROUNDS):
        twigs = tree.twigs
        twigs = twigs[tree.child[twigs] >= len(first.axis)]
        holding = np.bincount(tree.locate(busy), minlength=len(tree.axis))
        twigs = twigs[holding[tree.child[twigs]] + holding[tree.child[twigs] + 1] == 0]
        twigs = twigs[~mesh.layout.is_cut(tree.low[twigs], tree.high[twigs])] if twigs.size else twigs
        if not twigs.size:
            break
        _, points, volumes = gauss_rule(tree.low[twigs], tree.high[twigs], mesh.order)
        values = slab.jets(points, zero, np.ones((1, len(points), 1)), mesh.layout.regions)[0]
        values = values.reshape(len(twigs), len(unit), -1)
        left = values - outputs @ ((outputs.T * shares) @ values)
        squares = np.sum(volumes.reshape(len(twigs), -1, 1) * left**2, axis=(1, 2)) / mesh.volumes.sum()
        if not (merging := twigs[squares < each**2]).size:
            break
        tree = tree.merged(merging)
    return tree
