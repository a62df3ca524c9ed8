"""What pyx/linear offers to Python.

A `design`, `spread` or `outputs` is a Design, Spread or HeldOut. Lists are of suspect rows or folds, whose
values must be found another way. None stands for a Gram matrix that cannot be trusted.
"""
