"""The domain cut into cells: the box tree, its faces, and quadrature on what a shape leaves of them."""
