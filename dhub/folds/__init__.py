"""What is kept from a sweep over two panels in memory. Nothing here knows Dask or storage."""
