"""What to subclass to add a network, a weighting or a sampler."""

from colloca.networks.pointwise import Pointwise
from colloca.training.adapters import Adapter, Term

__all__ = ["Adapter", "Pointwise", "Term"]
