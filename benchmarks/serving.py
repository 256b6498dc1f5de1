"""What a remedy gains in each kind of index, in faiss and in pgvector.

    python -m benchmarks.serving FOLDER [POSTGRES_BIN]

FOLDER holds tasks as for `benchmarks.record`. Each remedy that `evaluate` recommends there, with the bank and without,
is scored on the unseen queries if the task has some. POSTGRES_BIN is the folder of `initdb` in a PostgreSQL with
pgvector, such as conda-forge's. The server listens on loopback, for this run only.
"""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import dhub
from benchmarks import timing
from benchmarks.record import load_task
from benchmarks.timing import against, row

K, FETCHED = 10, 100
#: The product quantisers here cut a vector into this many parts.
_PARTS = 48


class Index(NamedTuple):
    #: (corpus, queries) -> the scores and the rows of each query's first `FETCHED`
    search: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
    #: Whether its codes lose the columns that a bias adds, so that the manual has the fetched rows ranked again.
    is_coarse: bool = False
    divisor: int = 1


def in_faiss(description: str, corpus: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    import faiss

    index = faiss.index_factory(corpus.shape[1], description, faiss.METRIC_INNER_PRODUCT)
    if "PQ" in description:
        index.pq.cp.min_points_per_centroid = 1  # or it warns for each part
        index.pq.cp.niter = 8
        index.do_polysemous_training = False
    if "IVF" in description:
        index.nprobe = 16
    if "HNSW" in description:
        index.hnsw.efSearch = FETCHED
    index.train(corpus)
    index.add(corpus)
    return index.search(queries, FETCHED)


def in_pgvector(database: Any, kind: str, corpus: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """HNSW on vector or on bit. As pgvector's manual has it, rows fetched by their bits are scored in full."""
    width = corpus.shape[1]
    database.execute(f"DROP TABLE IF EXISTS docs; CREATE TABLE docs (id int, vector vector({width}))")
    with database.cursor().copy("COPY docs FROM STDIN") as copy:
        for number, vector in enumerate(corpus):
            copy.write_row((number, str(vector.tolist())))
    form, order, operators = "{}", "<#>", "vector_ip_ops"
    if kind == "bit":
        form, order, operators = f"(binary_quantize({{}})::bit({width}))", "<~>", "bit_hamming_ops"
    database.execute(f"CREATE INDEX ON docs USING hnsw ({form.format('vector')} {operators})")
    database.execute(f"SET enable_seqscan = off; SET hnsw.ef_search = {FETCHED}")
    select = (
        "SELECT -(vector <#> %(query)s::vector), id FROM docs "
        f"ORDER BY {form.format('vector')} {order} {form.format('%(query)s::vector')} LIMIT {FETCHED}"
    )
    asked = [{"query": str(query.tolist())} for query in queries]
    assert "Index Scan" in str(plan := database.execute(f"EXPLAIN {select}", asked[0]).fetchall()), plan
    found = np.array([[*database.execute(select, each), *[(-np.inf, -1)] * FETCHED][:FETCHED] for each in asked])
    return found[..., 0], found[..., 1].astype(np.int64)


@contextlib.contextmanager
def postgres(programs: Path) -> Iterator[Any]:
    import psycopg

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        password = secrets.token_hex(16)
        Path(folder, "password").write_text(password)
        # PostgreSQL refuses to run as root.
        if user := "nobody" if os.geteuid() == 0 else None:
            shutil.chown(folder, user)
        run = partial(subprocess.run, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        run([programs / "initdb", "-D", "data", "-U", "dhub", "-A", "scram-sha-256", "--pwfile", "password", "-N"])
        options = f"-c listen_addresses=127.0.0.1 -c port={port} -c unix_socket_directories=''"
        run([programs / "pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start"])
        try:
            address = {"host": "127.0.0.1", "port": port, "user": "dhub", "password": password, "dbname": "postgres"}
            with psycopg.connect(**address, autocommit=True, prepare_threshold=None) as database:
                database.execute("CREATE EXTENSION vector")
                versions = (
                    "SELECT current_setting('server_version'), extversion FROM pg_extension WHERE extname = 'vector'"
                )
                print("PostgreSQL {}, pgvector {}".format(*database.execute(versions).fetchone()))
                yield database
        finally:
            run([programs / "pg_ctl", "-D", "data", "-m", "fast", "-w", "stop"])


def unit(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(np.float32)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)


def best_first(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.take_along_axis(rows, np.argsort(-scores, axis=1, kind="stable")[:, :K], 1)


def serve(path: Path, indexes: dict[str, Index]) -> None:
    task = load_task(path)
    corpus, queries, qrels = (
        task["corpus"],
        task.get("unseen", task["queries"]),
        task.get("unseen_qrels", task["qrels"]),
    )
    search = partial(dhub.evaluate, corpus, documents=task.get("documents"), metric="cosine")
    banks = [task["bank"], None] if "bank" in task else [None]
    chosen = (search(task["queries"], task["qrels"], reference=bank, remedies=True) for bank in banks)
    remedies = {each.recommendation: each.remedy for each in chosen if each.remedy}

    def ndcg(scores: np.ndarray, rows: np.ndarray) -> float:
        return 100 * search(queries, qrels, found=best_first(scores, rows)).scores["ndcg@10"]

    def ranked_again(rows: np.ndarray, documents: np.ndarray, asked: np.ndarray) -> float:
        return ndcg(np.array([documents[each] @ query for each, query in zip(rows, asked, strict=True)]), rows)

    for name, index in indexes.items() if remedies else ():
        scores, rows = index.search(*(plain_vectors := (unit(corpus), unit(queries))))
        plain = ndcg(scores, rows)
        for title, remedy in remedies.items():
            width = -(-(remedy.d + len(remedy.query_columns)) // index.divisor) * index.divisor
            vectors = remedy.corpus_vectors(width=width).compute(), remedy.query_vectors(queries, width=width).compute()
            figures = [plain, ndcg(*index.search(*vectors))]
            if index.is_coarse and remedy.query_columns:
                figures += [ranked_again(rows, *each) for each in (plain_vectors, vectors)]
            gain = figures[-1] - max(plain, figures[-2])
            cells = [*(f"{each:.1f}" for each in figures), "", ""][:4]
            row([path.stem, title, name, *cells, f"{gain:+.1f}", against(gain, 0)])


def main(tasks: str, programs: str | None = None) -> None:
    warnings.simplefilter("ignore", dhub.DhubWarning)
    print(timing.machine())
    indexes = {f"faiss {name}": Index(partial(in_faiss, name)) for name in ("Flat", "HNSW32", "SQ8")}
    for name in (f"IVF32,PQ{_PARTS}x4", f"PQ{_PARTS}"):
        indexes[f"faiss {name}"] = Index(partial(in_faiss, name), True, _PARTS)
    indexes["faiss RaBitQ"] = Index(partial(in_faiss, "RaBitQ"), True)
    with contextlib.ExitStack() as stack:
        if programs:
            database = stack.enter_context(postgres(Path(programs).resolve()))
            for kind in ("vector", "bit"):
                indexes[f"pgvector {kind}"] = Index(partial(in_pgvector, database, kind), kind == "bit")
        again = "plain, ranked again", "plain, ranked again by the exported"
        timing.header("task", "remedy", "index", "plain", "exported", *again, "the manual's gain", "target")
        for task in sorted(Path(tasks).resolve().rglob("*.npz")):
            serve(task, indexes)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__)
