"""Where rows come from and where results go: the only layer that knows zarr and fsspec."""
