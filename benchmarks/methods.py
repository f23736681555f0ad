"""Every method, network, weighting and optimiser on three problems, on equal terms and from three seeds.

python benchmarks/methods.py [SECONDS [EXAMPLE ...]]

Each row changes one part of the plain PINN. At the default of 40 seconds a run, it takes up to two hours.
"""

import sys

import colloca
from colloca.examples import catalogue
from colloca.strategies.recipe import METHODS

EXAMPLES = "helmholtz", "advection", "burgers"
NETWORKS = "cnn", "rnn", "transformer", "piratenet", "spinn", "kan"
UNDER_GAUSS_NEWTON = *METHODS, *NETWORKS
# These weightings were made for Adam, so they are set against the plain PINN under Adam.
UNDER_ADAM = "plain", "grad-norm", "ntk", "soap", "adam+lbfgs", "adam+ssbroyden"


def main(seconds: float, examples: list[str]) -> None:
    for name in examples:
        problem = colloca.Problem.load(catalogue()[name])
        for optimizer, entries in ("gauss-newton", UNDER_GAUSS_NEWTON), ("adam", UNDER_ADAM):
            comparison = colloca.compare(problem, entries, tol=1e-2, time=seconds, seeds=3, optimizer=optimizer)
            print(f"### {problem.title}, under {optimizer}", comparison.table(), comparison.note, sep="\n\n")
            print(flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 40.0, sys.argv[2:] or list(EXAMPLES))
