"""Storage and figures."""
