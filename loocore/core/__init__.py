"""What every family and verb shares: data, folds, algebra, threads and progress."""
