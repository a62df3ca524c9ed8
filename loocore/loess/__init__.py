"""Local polynomials on a share of the nearest rows. docs/loess.md has the method."""
