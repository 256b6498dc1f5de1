"""How a remedy gets into each kind of index, in words. `benchmarks.serving` measures these routes."""

from __future__ import annotations

from collections.abc import Sequence


def how_to_fill(metric: str, features: int, query_columns: Sequence[float]) -> str:
    if query_columns:
        prepare = "scale each query to length 1 and append" if metric == "cosine" else "extend each query by"
        prepare += " " + " and ".join(f"{value:.9g}" for value in query_columns)
    else:
        prepare = "scale each query to length 1 and take (query − mean) @ matrix, from --arrays (write_arrays)"
    return (
        f"To serve it, fill an index with the {features + len(query_columns):,} columns that --vectors writes "
        f"(corpus_vectors), {prepare}, and search by inner product."
    )


def suited(query_columns: Sequence[float]) -> str:
    if not query_columns:
        return "These vectors suit float, 8-bit, product-quantised and one-bit indexes."
    return (
        "These vectors suit float and 8-bit indexes only. Product-quantised and one-bit codes lose the further "
        "columns, and can score far below plain search. Keep the plain vectors in such an index, fetch 100 rows, and "
        "rank them again by their inner product with these."
    )
