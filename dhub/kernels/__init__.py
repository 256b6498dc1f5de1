"""Compiled loops on plain memory. Nothing here knows Dask, zarr or files."""
