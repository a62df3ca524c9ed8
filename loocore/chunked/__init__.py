"""What the verbs return for Dask data, for any model that works chunk by chunk."""
