"""Everything that is read or written, on any file system that fsspec knows.

`inputs` turns what users bring into a `source.Source`, which `subset` and `slicing` view. `results` is the result
store, built on `stores` and `chunks`, and `upgrade` reads older ones. `checkpoints` and `scratch` hold work in
progress. `tables`, `exports` and `vector_exports` write files for other tools. `files`, `locations` and `locks`
lie under all.
"""
