"""What pyx/studies offers to Python. `recipe`, `form` and `scoring` are the tuples of those names."""
