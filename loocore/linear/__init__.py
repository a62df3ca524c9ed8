"""Least squares: the models, their solvers from the fastest to the most careful, and their searches."""
