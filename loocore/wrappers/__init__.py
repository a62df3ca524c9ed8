"""Models that are made from another model or estimator."""
