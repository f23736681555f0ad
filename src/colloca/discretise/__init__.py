"""A problem as scales, residual blocks, points and Jacobians."""
