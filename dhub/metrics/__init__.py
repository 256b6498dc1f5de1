"""Distances: what each one is, and how two panels are made ready for its kernels.

`metric` lists every `base.Metric`. `points` holds a panel's rows, and `screens` pairs two of them under a screen, with
`operands` packed in the job's `frame` and perhaps one of the `sieves` in front. `triangle` bounds whole regions, and
`caveats` names the rows for which a formula has no value.
"""
