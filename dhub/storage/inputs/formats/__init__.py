"""One module per format, each with `read(request) -> Contents`."""
