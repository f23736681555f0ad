"""Boxes and shapes: what is inside, outlines with their normals and corners, and quadrature."""
