"""Find the exact k nearest neighbours.

The search itself is in `dhub.search`. `export` writes the lists as other tools' ground truth, `sparse` gives them
the form that scikit-learn takes, and `annotated` puts them into an AnnData with their `connectivities`.
"""
