"""An MLP's exact second derivatives over many coordinates, at a cost that grows in step with their number.

Taylor mode would push two matrices through the layers for each coordinate. Here one Jacobian by the inputs goes
through instead, with one row for the whole second-order operator: a forward Laplacian. Of the Hessian by the inputs,
only the diagonal and the columns of the last few inputs are ever formed. Those inputs are called dense.
"""

from typing import NamedTuple

import numpy as np

from colloca.arrays import Array
from colloca.networks import taylor
from colloca.networks.mlp import MLP


class Operator(NamedTuple):
    """value·f + first·∇f + M:∇²f at each point, for a symmetric M that is diagonal but for its dense columns."""

    value: Array  # (points,)
    first: Array  # (points, inputs)
    diagonal: Array  # (points, inputs that are not dense)
    columns: Array  # (points, inputs, dense inputs)

    def times(self, jacobian: Array) -> Array:
        plain = self.diagonal.shape[1]
        product = self.columns @ jacobian[:, plain:]
        product[:, :plain] += self.diagonal[..., None] * jacobian[:, :plain]
        product[:, plain:] += self.columns[:, :plain].swapaxes(1, 2) @ jacobian[:, :plain]
        return product


class Pass:
    """One forward pass of `network` on inputs shaped (points, inputs)."""

    def __init__(self, network: MLP, weights: Array, inputs: Array) -> None:
        self.network, self.layers = network, network.layers(weights)
        self.entering = [inputs]
        self.slopes: list[list[Array]] = []  # each hidden layer's activation, with three derivatives
        self.jacobians: list[Array] = []  # of each hidden layer's sums by the inputs
        for depth, (matrix, bias) in enumerate(self.layers[:-1]):
            self.jacobians.append(
                (self.slopes[-1][1][:, None] * self.jacobians[-1]) @ matrix if depth else matrix[None]
            )
            self.slopes.append(
                taylor.slopes("tanh" if depth else network.activation, self.entering[-1] @ matrix + bias, 3)
            )
            self.entering.append(self.slopes[-1][0])
        self.values = self.entering[-1] @ self.layers[-1][0] + self.layers[-1][1]

    def derivatives(self, output: int, plain: int) -> tuple[Array, Array, Array]:
        """An output's gradient, its Hessian's diagonal for the first `plain` inputs, and the other columns."""
        back, diagonal, columns = self.layers[-1][0][:, output], 0.0, 0.0
        for (matrix, _), slopes, jacobian in reversed(list(zip(self.layers, self.slopes, self.jacobians))):
            bent = back * slopes[2]
            diagonal = diagonal + (jacobian[:, :plain] ** 2 @ bent[..., None])[..., 0]
            columns = columns + jacobian @ (jacobian[:, plain:] * bent[:, None]).swapaxes(1, 2)
            back = (back * slopes[1]) @ matrix.T
        return back, diagonal, columns

    def pull_back(self, output: int, operator: Operator, out: Array) -> None:
        """Add to each row of `out` the gradient, by the weights, of the operator's value on an output."""
        applied, kept = [operator.first], []
        for (matrix, _), slopes, jacobian in zip(self.layers, self.slopes, self.jacobians):
            inner, product = applied[-1] @ matrix, operator.times(jacobian)
            square = np.sum(jacobian * product, axis=1)
            applied.append(slopes[1] * inner + slopes[2] * square)
            kept.append((inner, product, square))
        *rows, (by_last, by_offset) = self.network.layers(out)
        by_last[..., output] += operator.value[:, None] * self.entering[-1] + applied[-1]
        by_offset[:, output] += operator.value
        of_applied = self.layers[-1][0][:, output]
        of_value, of_jacobian = operator.value[:, None] * of_applied, None
        for depth, (by_matrix, by_bias) in reversed(list(enumerate(rows))):
            (inner, product, square), slopes = kept[depth], self.slopes[depth]
            of_value = of_value * slopes[1] + of_applied * (slopes[2] * inner + slopes[3] * square)
            product *= (2 * slopes[2] * of_applied)[:, None]
            if of_jacobian is not None:
                of_value += slopes[2] * np.sum(self.jacobians[depth] * of_jacobian, axis=1)
                product += slopes[1][:, None] * of_jacobian
            of_applied = of_applied * slopes[1]
            by_bias += of_value
            by_matrix += np.stack([self.entering[depth], applied[depth]], 2) @ np.stack([of_value, of_applied], 1)
            if not depth:
                by_matrix += product
                break
            by_matrix += (self.slopes[depth - 1][1][:, None] * self.jacobians[depth - 1]).swapaxes(1, 2) @ product
            matrix = self.layers[depth][0].T
            of_value, of_applied, of_jacobian = of_value @ matrix, of_applied @ matrix, product @ matrix
