"""Figures. Each module imports matplotlib, an optional extra, only when asked to draw."""
