"""Score search against relevance judgements, and find a remedy that improves it.

`judgements` joins the judgements to the rows, `scoring` scores lists against them, and `trial` tries the remedies and
recommends one only if choosing is shown to help.
"""
