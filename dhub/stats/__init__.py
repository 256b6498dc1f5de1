"""Statistics on plain arrays: no Dask, no files, and only NumPy at import."""
