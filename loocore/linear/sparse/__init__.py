"""Least squares with factors or a sparse X. docs/linear.md has the method."""
