"""Cells that may hold a potential well too narrow for them, and so a mode that no solution on them would show.

An equation a·(-∇²)ᵐu + c·u has waves where q = c/a is negative. A smooth q may dip below 0 between a cell's points
if its least value there is less than its rise Δ to their lower quartile. The dip's mode is resolved if Δ·ℓ²ᵐ is small.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from colloca.arrays import Bools, Floats
from colloca.discretise.collocation import LUMPED, Block
from colloca.discretise.jacobian import resolution

_RESOLVED = 0.5  # Δ·ℓ²ᵐ, at which ℓ is about 0.6 of the width of a harmonic well's ground state
_SMALLEST = 1e-3  # of the domain's width: toward a singular potential the test would never end


def unresolved_wells(blocks: Sequence[Block], slopes: Sequence[Floats]) -> Bools:
    """For each cell and axis. `slopes` are the blocks' at one eigenvalue."""
    mesh = blocks[0].space.mesh
    flags = np.zeros(mesh.widths.shape, bool)
    for block, own in zip(blocks, slopes):
        if block.term.kind == "equation" and not block.term.is_global:
            site = block.site
            for axis, order, ratios in _ratios(block, own):
                ordered = ratios[np.lexsort((ratios, site.by_point(np.arange(len(site.sizes)))))]
                least = ordered[site.starts[:-1]]
                rise = ordered[site.starts[:-1] + site.sizes // 4] - least
                hidden = (least < rise) & (rise * resolution(block)[:, axis] ** order > _RESOLVED)
                flags[site.cells[hidden, 0], axis] = True
    return flags & (mesh.widths > _SMALLEST * (mesh.layout.high - mesh.layout.low))


def _ratios(block: Block, slopes: Floats) -> Iterator[tuple[int, int, Floats]]:
    """For each row, unknown and axis with an even highest derivative: the axis, the order 2m, and q at the points."""
    by_orders: dict[tuple[int, int], dict[tuple[int, ...], Floats]] = {}
    for slope, values in zip(block.term.slopes, slopes):
        slot = block.slots[slope.jet]
        if slot.side != LUMPED and values.any():
            by_orders.setdefault((slope.row, slot.column), {})[block.site.derivatives[slot.derivative]] = values
    for coefficients in by_orders.values():
        highest = max(coefficients, key=sum)
        plain = coefficients.get((0,) * len(highest))
        for orders, leading in coefficients.items():
            order = max(orders)
            if plain is not None and order == sum(highest) > 0 and order % 2 == 0:
                yield orders.index(order), order, np.nan_to_num((-1) ** (order // 2) * plain / leading)
