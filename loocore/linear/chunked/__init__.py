"""Least squares on Dask data. docs/dask.md has the method."""
