"""How often the sampled intervals hold the true value: python -m benchmarks.sampling [hubness|sigma|local]"""

import gzip
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

import dhub
from benchmarks.data import token_table
from dhub.stats import bounded_mean
from dhub.stats.occurrence import skewness
from dhub.stats.sampling import CONFIDENCE, estimate_hubness, estimate_sigma
from dhub.stats.significance import majority_vote

K = 10
CACHE = Path(tempfile.gettempdir()) / "dhub-sampling"
#: Where Debian's dataset-fashion-mnist puts its files.
FASHION = Path("/usr/share/datasets/fashion-mnist")


@dataclass
class SelfJoin:
    """Neighbour lists that can be sampled, and the truth about all of them."""

    n: int
    skewness: float
    occurrence: Callable[[int], int]
    sample: Callable[[int, np.random.Generator], np.ndarray]


def neighbor_lists(X: np.ndarray) -> np.ndarray:
    return dhub.knn(X, K).indices.compute()


def from_lists(lists: np.ndarray) -> SelfJoin:
    n = len(lists)
    N = np.bincount(lists.ravel(), minlength=n)
    return SelfJoin(n, stats.skew(N), N.item, lambda m, rng: lists[rng.choice(n, m, replace=False)])


def simulated(n: int, share_above: np.ndarray) -> SelfJoin:
    """n lists that are never stored. A share `share_above[v]` of the points has N > v, or a few more."""
    layers = np.round(n * share_above).astype(np.int64)
    whole, rest = divmod(n * K - layers.sum(), n)
    assert whole >= 0, "the mean of N must not exceed K"
    layers = np.sort(np.concatenate([layers, np.full(whole, n), [rest]]))[::-1]
    layers = layers[layers > 0]
    starts = np.cumsum(layers) - layers

    def sample(m: int, rng: np.random.Generator) -> np.ndarray:
        # Layer v holds one slot for each point with N > v, and each column of the lists owns n slots.
        slots = np.column_stack([column * n + rng.choice(n, m, replace=False) for column in range(K)])
        return slots - starts[np.searchsorted(starts, slots, side="right") - 1]

    truth = skewness(np.arange(len(layers) + 1), -np.diff(layers, prepend=n, append=0))
    ascending = -layers
    return SelfJoin(n, truth, lambda row: int(np.searchsorted(ascending, -row)), sample)


def lognormal(n: int, shape: float) -> SelfJoin:
    return simulated(n, stats.lognorm.sf(np.arange(1, 3_000_000), shape, scale=K * np.exp(-(shape**2) / 2)))


def planted(n: int, hubs: int, occurrence: int) -> SelfJoin:
    """Equal hubs among points that occur by chance: the worst case for the winner's curse."""
    return simulated(n, np.maximum(stats.poisson.sf(np.arange(occurrence), K - 1), hubs / n))


def hubness_coverage(join: SelfJoin, m: int, repeats: int, hub_repeats: int = 0) -> dict[str, float]:
    rng = np.random.default_rng(1)
    found = [
        estimate_hubness(join.sample(m, rng), join.n, top=20 if repeat < hub_repeats else 0)
        for repeat in range(repeats)
    ]
    intervals = [each["skewness_interval"] for each in found if each["skewness"] is not None]
    hubs = [hub for each in found for hub in each["top_hubs"]]
    needed = [each["sample_needed"] for each in found if each["skewness"] is None]
    return {
        "determined": len(intervals) / repeats,
        "covered": _mean([low <= join.skewness <= high for low, high in intervals]),
        "width": _mean([high - low for low, high in intervals]),
        "hubs": _mean([hub["interval"][0] <= join.occurrence(hub["row"]) <= hub["interval"][1] for hub in hubs]),
        "needed": np.median(needed) if needed else np.nan,
    }


def pair_terms(X: np.ndarray, Y: np.ndarray, weights: np.ndarray, pivot: float) -> np.ndarray:
    """What each pair adds to the five sums that `estimate_sigma` takes, with shape (5, n, n)."""
    original = cdist(X, X)
    valid = original > 0
    offset = np.where(valid, cdist(Y, Y) / np.where(valid, original, 1) - pivot, 0)
    weight = np.outer(weights, weights) * valid
    return np.array([valid, offset, weight, weight * offset, weight * offset**2])


def sigma_coverage(terms: np.ndarray, pivot: float, m: int, repeats: int, *, use_columns: bool) -> dict[str, float]:
    rng = np.random.default_rng(1)
    rows, n = terms.sum(axis=2), terms.shape[1]
    truth = estimate_sigma(*rows, pivot=pivot, n=n)
    chosen = rng.permuted(np.tile(np.arange(n) < m, (repeats, 1)), axis=1)
    columns = (chosen.astype(float) @ terms).swapaxes(0, 1)[:, None] if use_columns else [()] * repeats
    found = [
        estimate_sigma(*rows[:, sample], pivot=pivot, n=n, columns=blocks)
        for sample, blocks in zip(chosen, columns, strict=True)
    ]
    coverage = {"truth": truth["sigma"]}
    for name in ("sigma", "average"):
        low, high = np.transpose([each[f"{name}_interval"] for each in found])
        coverage[name] = np.mean((low <= truth[name]) & (truth[name] <= high))
    return coverage


def mean_coverage(values: np.ndarray, m: int, repeats: int, *, paired: bool = False) -> dict[str, float]:
    """For the mean of each row's share, or of `paired` differences of shares. Student's interval stands beside it."""
    rng, n, truth = np.random.default_rng(1), len(values), values.mean()
    samples = np.array([rng.choice(values, m, replace=False) for _ in range(repeats)])
    interval = bounded_mean.difference_interval if paired else bounded_mean.interval
    low, high = np.transpose([interval(sample, n, CONFIDENCE) for sample in samples])
    reach = stats.t.ppf((1 + CONFIDENCE) / 2, m - 1) * stats.sem(samples, axis=1) * np.sqrt(1 - m / n)
    return {
        "covered": np.mean((low <= truth) & (truth <= high)),
        "width": np.mean(high - low),
        "student": np.mean(abs(samples.mean(axis=1) - truth) <= reach),
    }


def point_values(X: np.ndarray, Y: np.ndarray, **how: object) -> dict[str, np.ndarray]:
    """Each row's exact local measures, which are also what a sample gives for its rows."""
    names = "trustworthiness", "continuity", "overlap"
    result = dhub.distortion(X, Y, measures=names, k=K, **how)
    return {name: np.asarray(getattr(result, f"point_{name}")) for name in names}


def misplaced(Y: np.ndarray, share: float) -> np.ndarray:
    """A few rows change places, so that a measure near 1 rests on rare large penalties."""
    moved = np.random.default_rng(0).choice(len(Y), round(share * len(Y)), replace=False)
    found = Y.copy()
    found[moved] = Y[np.roll(moved, 1)]
    return found


def _mean(values: list[float]) -> float:
    return float(np.mean(values)) if values else np.nan


def _cached(name: str, load: Callable[[], np.ndarray]) -> SelfJoin:
    path = CACHE / f"{name}.npy"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        np.save(path, neighbor_lists(load()))
    return from_lists(np.load(path))


def _gaussian(d: int) -> SelfJoin:
    return _cached(f"gaussian-{d}", lambda: np.random.default_rng(0).standard_normal((20_000, d), np.float32))


def _self_joins() -> Iterator[tuple[str, SelfJoin, tuple[int, ...]]]:
    yield "Gaussian, d = 4", _gaussian(4), (500, 4000)
    yield "Gaussian, d = 16", _gaussian(16), (100, 1000)
    yield "Gaussian, d = 100", _gaussian(100), (100, 300, 2000)
    yield "MiniLM tokens", _cached("minilm", lambda: token_table("MiniLM")), (100, 500, 2000)
    yield "log-normal N, shape 1", lognormal(10**7, 1), (1000,)
    yield "log-normal N, shape 2", lognormal(10**7, 2), (1000, 3000)
    yield "log-normal N, shape 2", lognormal(10**8, 2), (10_000,)
    yield "log-normal N, shape 2.5", lognormal(10**7, 2.5), (1000,)
    yield "one hub", planted(10**7, 1, 200_000), (1000,)
    yield "50 equal hubs", planted(10**7, 50, 50_000), (1000,)


def _embeddings() -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    X, digits, equal = rng.standard_normal((2000, 50)), load_digits().data, np.ones(2000)
    projected = X @ rng.standard_normal((50, 5))
    yield "Gaussian, random projection", X, projected, equal
    yield "the same, log-normal weights", X, projected, rng.lognormal(size=len(X))
    yield "digits, PCA to 2", digits, PCA(2, svd_solver="full").fit_transform(digits), equal[: len(digits)]
    yield "Gaussian, log-normal row scales", X, X * rng.lognormal(sigma=0.5, size=(len(X), 1)), equal
    yield "Gaussian, 3 rows moved far away", X, X * np.where(np.arange(len(X)) < 3, 20, 1)[:, None], equal


def _fashion(kind: str, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress((FASHION / f"t10k-{kind}-ubyte.gz").read_bytes()), np.uint8, offset=header)


def _right_votes(X: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return (majority_vote(labels[neighbor_lists(X)[:, :5]]) == labels).astype(float)


def _shares() -> Iterator[tuple[str, str, np.ndarray]]:
    images, digits = _fashion("images-idx3", 16).reshape(-1, 784).astype(np.float32), load_digits()
    axes, tokens = PCA(200, random_state=0).fit_transform(images), token_table("MiniLM")
    if not (kept := CACHE / "fashion-tsne.npy").exists():
        CACHE.mkdir(exist_ok=True)
        np.save(kept, TSNE(random_state=0, max_iter=500).fit_transform(axes[:, :50]))
    embeddings = {"PCA to 2": axes[:, :2], "t-SNE": np.load(kept), "PCA to 200": axes}
    embeddings["the same, 0.2% misplaced"] = misplaced(axes, 0.002)
    found = {name: point_values(images, Y) for name, Y in embeddings.items()}
    found["tokens, PCA to 2"] = point_values(tokens, PCA(2, random_state=0).fit_transform(tokens), metric="cosine")
    for name, values in found.items():
        yield from ((name, *each) for each in values.items())
    for name, first, other in (
        ("t-SNE over PCA to 2", "t-SNE", "PCA to 2"),
        ("PCA to 200 over misplaced", "PCA to 200", "the same, 0.2% misplaced"),
    ):
        for measure in ("trustworthiness", "overlap"):
            yield name, f"lead in {measure}", found[first][measure] - found[other][measure]
    yield "the images", "accuracy", _right_votes(images, _fashion("labels-idx1", 8))
    yield "digits", "accuracy", _right_votes(digits.data, digits.target)


def _print_row(*cells: str) -> None:
    print("| " + " | ".join("–" if "nan" in cell else cell for cell in cells) + " |", flush=True)


def print_hubness() -> None:
    _print_row("data", "n", "skewness", "m", "determined", "covered", "width", "hubs covered", "m asked for")
    _print_row(*["---"] * 9)
    for name, join, sizes in _self_joins():
        for m in sizes:
            found = hubness_coverage(join, m, repeats=300, hub_repeats=50)
            asked = f"{found['needed']:,.0f}"
            if found["determined"] < 1:
                asked += f" ({hubness_coverage(join, int(found['needed']), 5)['determined']:.0%})"
            shares = [f"{found[key]:.0%}" for key in ("determined", "covered", "hubs")]
            sizes_and_truth = f"{join.n:,}", f"{join.skewness:.1f}", f"{m:,}"
            _print_row(name, *sizes_and_truth, *shares[:2], f"{found['width']:.1f}", shares[2], asked)


def print_sigma() -> None:
    sizes = 30, 100, 500
    _print_row("embedding", "σ", "column sums", *(f"m = {m}" for m in sizes))
    _print_row(*["---"] * 6)
    for name, X, Y, weights in _embeddings():
        terms = pair_terms(X, Y, weights, pivot=1.0)
        for use_columns in (True, False):
            found = [sigma_coverage(terms, 1.0, m, repeats=500, use_columns=use_columns) for m in sizes]
            shares = (f"{each['sigma']:.0%}, {each['average']:.0%}" for each in found)
            _print_row(name, f"{found[0]['truth']:.3f}", "yes" if use_columns else "no", *shares)


def print_local() -> None:
    sizes = 30, 100, 1000
    _print_row("data", "measure", "true value", *(f"m = {m:,}" for m in sizes), f"width at {sizes[-1]:,}")
    _print_row(*["---"] * 7)
    for name, measure, values in _shares():
        found = [mean_coverage(values, m, repeats=2000, paired=measure.startswith("lead")) for m in sizes]
        shares = (f"{each['covered']:.0%} ({each['student']:.0%})" for each in found)
        _print_row(name, measure, f"{values.mean():.4f}", *shares, f"{found[-1]['width']:.3f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["hubness", "sigma", "local"]:
        {"hubness": print_hubness, "sigma": print_sigma, "local": print_local}[part]()
        print()
