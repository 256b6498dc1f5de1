"""Tell how hub-ridden the data is, and which points are the hubs.

`compute` joins the parts that other analyses make: the lists, their hubness with its causes, and an embedding's
distortion. `advice` tries the remedies. `votes` predicts each label from the neighbours', and `predictions`
shows that.
"""
