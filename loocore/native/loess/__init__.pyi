"""What pyx/loess offers to Python. A `sample` and `targets` are those of `loocore.loess.sample`."""
