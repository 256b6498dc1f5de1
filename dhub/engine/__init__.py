"""Plans and runs sweeps: the only layer that knows Dask's schedulers."""
