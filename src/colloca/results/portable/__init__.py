"""A solution as a function that other programs can run: written once in JAX for one point, and translated to ONNX."""
