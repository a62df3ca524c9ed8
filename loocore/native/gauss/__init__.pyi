"""What pyx/gauss offers to Python."""
