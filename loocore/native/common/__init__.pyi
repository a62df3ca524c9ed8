"""What pyx/common offers to Python. Here and in the other stubs, arrays are aligned float64 unless said."""
