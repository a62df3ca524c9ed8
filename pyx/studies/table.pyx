# Smooth functions that Python has tabulated as one polynomial a cell.

cimport numpy as cnp

from loocore.native.common.arrays cimport address

cnp.import_array()


cdef Table read_table(table) except *:
    if table is None:
        return Table(NULL, 0.0, 0.0, 0.0)
    return Table(<double*>address(table.coefficients), table.low, 1 / table.cell, len(table.coefficients))
