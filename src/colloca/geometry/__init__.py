"""Domains: what is inside, and how to sample the interior and the faces."""
