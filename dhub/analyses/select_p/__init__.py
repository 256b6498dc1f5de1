"""Find the ℓp norm of least hubness, or with labels the most accurate.

`compute` measures all the norms in one pass. `rivals` and `charts` set distances side by side, for `compare` and for
an audit's remedies too.
"""
