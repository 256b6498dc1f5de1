"""The defaults that the functions, the commands and the analyses share."""

K = 10
#: The `min_recall` that exact runs and their plans suggest.
USUAL_RECALL = 0.95
TIES = "nearest"
#: Where hubness is measured, which ties that go to the lower row would make out of nothing.
HUBNESS_TIES = "hash"
SEED = 0
#: A hub is listed at least this many times as often as the average row.
HUB_SIZE = 2
#: A diff lists a change that chance would make, anywhere in the corpus, with at most this probability.
SIGNIFICANCE = 0.01

# Flexer and Schnitzer's grid of norms, their k and criterion for choosing one, their vote and their reductions.
PS = tuple(step / 4 for step in range(1, 17))
CHOOSING_K = 1
BY = "antihubs"
VOTE_K = 5
REDUCTION_K = 10
COMPARED_REDUCTIONS = ("mp", "ls", "snn")

# The share of its mean distance that nnn takes off a row, and the softmax's temperature in standard deviations.
STRENGTH = 0.75
TEMPERATURE = 1 / 3

# Distortion: the neighbours of the local measures, the power of ℓq, and the share of pairs that ε-distortion ignores.
LOCAL_K = 5
Q = 2
EPSILON = 0.1
