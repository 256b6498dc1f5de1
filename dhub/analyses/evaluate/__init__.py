"""Score search against relevance judgements, and find a remedy that improves it.

`judgements` joins the judgements to the rows, or to the `documents` that the rows are chunks of. `ranking` finds the
exact lists, `runs` reads another tool's and `found` joins those, and `scoring` scores either. `trial` tries remedies
and recommends one only if choosing is shown to help, on a bank that `leaks` has checked. `difference` compares two
evaluations, in the words of `paired`.
"""
