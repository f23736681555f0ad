"""Optimisers, samplers and the one loop."""
