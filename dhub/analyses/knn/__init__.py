"""Find the exact k nearest neighbours.

The search itself is in `dhub.search`. `export` writes the lists as other tools' ground truth, and `sparse` gives them
the form that scikit-learn takes.
"""
