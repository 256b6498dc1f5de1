"""Choose the ℓp norm under which the data has least hubness.

`compute` measures all the norms in one pass. `rivals` and `charts` set distances side by side, for `compare` and for
an audit's remedies too.
"""
