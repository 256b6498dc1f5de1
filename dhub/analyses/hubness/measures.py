"""The measures of hubness, and its verdicts, in words."""

from dhub.declaration.limits import FRACTION, UNBOUNDED
from dhub.rendering.formats import number, share

#: They claim no harm, which only labels or judgements can show.
VERDICTS = {
    "low": "No points stand far above the rest, though the lists may still be less even than random ones.",
    "moderate": "Some points turn up in many more lists than chance allows.",
    "strong": "A few points turn up in very many lists.",
    "extreme": "A handful of points turn up in far more lists than all the rest.",
    "undetermined": "The sample hit too few points three times to tell the skewness.",
}
#: Queries are alike if two of them lie less than this share as far apart as two rows of the corpus do.
ALIKE = 0.5
#: Attribute: its name for people, its format and its meaning.
MEASURES = {
    "skewness": ("skewness", number, "how lopsided the k-occurrences are"),
    "crowding": ("crowding", number, "how many times as often as by chance two lists share a point"),
    "antihub_occurrence": ("anti-hubs", share, "points that are in no list"),
    "hub_occurrence": ("hub occurrence", share, "list places that hubs take"),
    "robin_hood": ("Robin Hood", number, "share of places to move for an even spread"),
    "gini": ("Gini", number, "inequality, from 0 (even) to 1"),
    "atkinson": ("Atkinson", number, "inequality, stressing the rarely found"),
    "groupie_ratio": ("groupie ratio", share, "lists that hold the biggest hub"),
    "reciprocity": ("reciprocity", share, "neighbours that return the favour"),
    "bad_hubness": ("bad hubness", share, "list places held by another class"),
}
APPARENT = {"antihub_occurrence": ("apparent anti-hubs", share, "points that are in none of the lists found")}
OF_APPROXIMATE_LISTS = (
    "Every row was compared with the most listed rows, whose counts may thus be too high. Rarely listed "
    "rows are undercounted: an apparent anti-hub may well be in some exact list."
)
LIMITS = dict.fromkeys(MEASURES, FRACTION) | {"skewness": UNBOUNDED, "crowding": UNBOUNDED}
