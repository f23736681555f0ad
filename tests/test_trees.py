"""Box trees, against searches that try every leaf."""

import numpy as np
import pytest

from colloca.geometry.tree import Tree


def random_tree(dimension, rng):
    tree = Tree.root(np.full(dimension, -1.0), np.full(dimension, 2.0))
    for _ in range(6):
        leaves = rng.choice(tree.leaves, (len(tree.leaves) + 1) // 2, replace=False)
        shares = rng.uniform(0.2, 0.8, (len(leaves), dimension))
        shares[:, 1:] *= rng.random((len(leaves), dimension - 1)) < 0.5
        tree = tree.divided(leaves, shares)
    return tree


def holders(tree, points):
    """Whether each leaf holds each point, shaped (points, leaves)."""
    above = points[:, None] >= tree.low[tree.leaves]
    below = points[:, None] < tree.high[tree.leaves]
    return (above & below).all(axis=2)


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_each_point_lies_in_the_one_leaf_that_is_found_for_it(dimension):
    rng = np.random.default_rng(dimension)
    tree = random_tree(dimension, rng)
    on_cuts = tree.low[tree.leaves]
    points = np.vstack([rng.uniform(-1, 2, (500, dimension)), on_cuts])
    held = holders(tree, points)
    assert (held.sum(axis=1) == 1).all()
    assert tree.locate(points).tolist() == tree.leaves[held.argmax(axis=1)].tolist()


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_a_box_overlaps_the_leaves_that_share_its_volume(dimension):
    rng = np.random.default_rng(dimension)
    tree = random_tree(dimension, rng)
    corners = np.sort(rng.uniform(-1, 2, (2, 30, dimension)), axis=0)
    low = np.vstack([corners[0], tree.low[tree.leaves]])  # a leaf only touches its neighbours
    high = np.vstack([corners[1], tree.high[tree.leaves]])
    shared = np.minimum(high[:, None], tree.high[tree.leaves]) - np.maximum(low[:, None], tree.low[tree.leaves])
    boxes, leaves = np.nonzero((shared > 0).all(axis=2))
    assert sorted(zip(*tree.overlaps(low, high))) == sorted(zip(boxes, tree.leaves[leaves]))


def test_a_flat_box_on_a_cut_belongs_above_it():
    tree = Tree.root(np.zeros(2), np.ones(2)).divided(np.array([0]), np.array([[0.25, 0.5]]))
    _, leaves = tree.overlaps(np.array([[0.25, 0.0]]), np.array([[0.25, 1.0]]))
    assert sorted(tree.low[leaves].tolist()) == [[0.25, 0], [0.25, 0.5]]


def test_merging_undoes_splitting():
    rng = np.random.default_rng(0)
    tree = random_tree(2, rng)
    leaves = tree.leaves[::3]
    finer = tree.divided(leaves, np.tile([0, 0.5], (len(leaves), 1)))
    assert finer.refines(tree)
    assert not tree.refines(finer)
    assert set(leaves) <= set(finer.twigs)
    again = finer.merged(leaves)
    for name in "low", "high", "axis", "child":
        assert getattr(again, name).tolist() == getattr(tree, name).tolist()


def test_points_are_found_after_merging_has_renumbered_the_nodes():
    rng = np.random.default_rng(1)
    tree = random_tree(3, rng)
    coarse = tree.merged(tree.twigs[::2])
    points = rng.uniform(-1, 2, (500, 3))
    assert len(coarse.leaves) == len(tree.leaves) - len(tree.twigs[::2])
    assert coarse.locate(points).tolist() == coarse.leaves[holders(coarse, points).argmax(axis=1)].tolist()
