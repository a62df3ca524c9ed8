"""Gaussian kernel density and regression: the models, their searches and their deletion effects."""
