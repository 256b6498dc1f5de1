"""One module for each file format. Each takes a `contents.Request` and gives `contents.Contents`.

`stored` picks the module, which loads only then. Formats with columns hand their table on to `tabular`.
"""
