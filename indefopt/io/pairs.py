"""Edge lists and BLAST hits: one line for each pair of samples that has a score."""

from typing import Any

import numpy as np
import pandas as pd

from indefopt.base.errors import InputError
from indefopt.base.resources import require_memory
from indefopt.io.columns import is_discrete, is_whole, looks_like_labels
from indefopt.io.dataset import MATRICES, MAX_INDEX, Array, Dataset, Request, some, too_large
from indefopt.io.dialect import LABEL_NAMES
from indefopt.io.sidecars import read_ids, read_sidecar, row_numbers
from indefopt.io.table import Table

_FIRST_NAMES = {"from", "query", "qseqid", "node1", "id1"}


def holds_pairs(table: Table, request: Request) -> bool:
    """Whether the table lists pairs of samples rather than samples."""
    trained, width = request.trained, len(table.columns())
    names = [name.lower() for name in table.names or ()]
    tabular = request.label_column or "data" in trained or request.kind not in (None, *MATRICES)
    if {"source", "target"} <= set(names) and not tabular:
        first, second = (set(table.text(names.index(end))) for end in ("source", "target"))
        if width > 3 and not ("weight" in names and (first & second or trained)):
            raise InputError(
                "An edge list needs the columns source, target and weight. If this is a table of "
                "features, pass --label-column."
            )
        return True
    if width not in (2, 3, 12) or request.kind in ("strings", "series"):
        return False
    if request.label_column is not None or not (is_discrete(table, 0) and is_discrete(table, 1)):
        return False
    if trained and (request.kind not in MATRICES and "absent" not in trained):
        return False
    named = table.is_text(0) and table.is_text(1)
    if width == 12:
        counts = all(not table.is_text(j) and is_whole(table.numbers(j)) for j in range(3, 10))
        return counts and (named or (request.kind in MATRICES and len(table) > 12))
    if width == 3 and (table.is_text(2) or table.name(2).lower() in LABEL_NAMES):
        return False
    if trained:
        return "absent" in trained or trained["width"] > 3
    if table.size is not None or table.name(0).lower() in _FIRST_NAMES:
        return True
    if request.kind in MATRICES:
        return named or len(table) > width
    if not named or not set(table.text(0)) & set(table.text(1)):
        return False
    return bool(request.labels) or (width == 3 and not looks_like_labels(table, 2))


def from_pairs(table: Table, request: Request) -> Dataset:
    """Rows are the labelled samples, or the new ones; columns are the training samples."""
    ends, scored = _ends_and_score(table, request)
    kind, blast = (
        request.kind or "similarity",
        scored == [11] and table.name(11).lower() != "weight",
    )
    if blast and kind == "distance":
        raise InputError("BLAST bit scores are similarities. Pass --kind similarity.")
    first, second = map(table.text, ends)
    scores = table.block(scored)[:, 0] if scored else np.ones(len(table))
    if (broken := ~np.isfinite(scores) | (first == "") | (second == "")).any():
        raise InputError(f"Line {table.line(broken.argmax())} needs two ids and a finite score.")
    request.note("read as BLAST hits, by bit score" if blast else "read as an edge list")
    nodes = _nodes(table, np.column_stack([first, second]).ravel())
    if request.trained:
        if not request.trained.get("ids"):
            raise InputError("The training data had no ids, so pairs cannot be matched to it.")
        columns = np.array(request.trained["ids"], dtype=object)
        rows = _new_rows(pd.unique(first) if blast else nodes, columns, blast, request)
    else:
        rows = columns = _training_rows(nodes, request)
        if kind == "vectors":
            columns = pd.unique(np.concatenate([rows, nodes]))
    pairs = _best(pd.DataFrame({"a": first, "b": second, "score": scores}), kind, request)
    if not blast:  # A pair that is given in one direction holds in both.
        mirrored = pairs.rename(columns={"a": "b", "b": "a"})
        pairs = pd.concat([pairs, mirrored]).drop_duplicates(["a", "b"])
    X = _matrix(pairs, rows, columns, kind, request)
    return Dataset(X, ids=rows, kind=kind, layout={"ids": list(columns), "absent": request.absent})


def _ends_and_score(table: Table, request: Request) -> tuple[list[int], list[int]]:
    """The two columns of ids, and the one of scores if there is any."""
    at = {table.name(j).lower(): j for j in table.columns()}
    ends = [at["source"], at["target"]] if {"source", "target"} <= set(at) else [0, 1]
    others = [j for j in table.columns() if j not in ends]
    if "weight" in at and len(others) > 1:
        request.note(f"the weights are in {table.describe(at['weight'])}; others are left out")
        return ends, [at["weight"]]
    return ends, others[-1:]


def _nodes(table: Table, ends: Array) -> Array:
    """The ids in order of appearance, or all numbers up to a stated size."""
    seen = pd.unique(ends)
    if table.size is None:
        return seen
    if table.size > MAX_INDEX:
        raise too_large(f"The stated size {table.size}")
    require_memory(300 * table.size, f"A graph of {table.size} nodes", "Check the first line.")
    return _numbered(seen, table.size, "The first line states")


def _numbered(seen: Array, count: int, source: str) -> Array:
    """The numbers of `count` nodes, from 0 or from 1 as `seen` shows."""
    fitting = [ids for start in (0, 1) if set(seen) <= set(ids := row_numbers(count, start))]
    if len(fitting) != 1:
        raise InputError(
            f"{source} {count} nodes, but the ids ({some(seen)}) do not show that they run from 0 "
            f"to {count - 1} or from 1 to {count}. Give labels in two columns: id,label."
        )
    return fitting[0]


def _training_rows(nodes: Array, request: Request) -> Array:
    if not request.labels:
        return nodes
    labels = read_sidecar(request.labels, "label", nodes)
    if labels.ids is None:
        return _numbered(nodes, len(labels.values), "The labels have no ids and are for")
    unlabelled, unseen = _without(nodes, labels.ids), _without(labels.ids, nodes)
    loose = {name.lower().lstrip("0") for name in unlabelled}
    if 2 * len(unseen) > len(labels.ids) or any(n.lower().lstrip("0") in loose for n in unseen):
        raise InputError(
            f"The labelled id(s) {some(unseen)} are in no pair, whereas "
            f"{some(unlabelled or nodes)} are. Spell the ids alike in both files."
        )
    if unlabelled:
        request.note(f"{len(unlabelled)} id(s) have no label and are left out: {some(unlabelled)}")
    return labels.ids


def _new_rows(seen: Array, training: Array, blast: bool, request: Request) -> Array:
    if request.ids:
        rows = read_ids(request.ids)
    elif request.labels and (ids := read_sidecar(request.labels, "label", seen).ids) is not None:
        rows = ids
    else:
        request.note("a sample that is in no pair gets no row, unless --ids lists it")
        return seen if blast else np.array(_without(seen, training) or seen, dtype=object)
    if left_out := _without(seen, np.concatenate([rows, training])):
        request.note(f"{len(left_out)} id(s) are not listed and are left out: {some(left_out)}")
    return rows


def _without(ids: Array, others: Array) -> list[str]:
    return list(ids[~pd.Index(ids).isin(others)])


def _best(pairs: pd.DataFrame, kind: str, request: Request) -> pd.DataFrame:
    scores = pairs.groupby(["a", "b"], sort=False, as_index=False)["score"]
    best = scores.min() if kind == "distance" else scores.max()
    if repeats := len(pairs) - len(best):
        request.note(f"{repeats} line(s) repeat a pair; the best score is kept")
    return best


def _matrix(pairs: pd.DataFrame, rows: Array, columns: Array, kind: str, request: Request) -> Any:
    from scipy import sparse

    i, j = pd.Index(rows).get_indexer(pairs["a"]), pd.Index(columns).get_indexer(pairs["b"])
    kept = (i >= 0) & (j >= 0)
    if not kept.any():
        raise InputError(f"No pair links a sample to the training ids ({some(columns)}).")
    if request.trained and (strangers := ((i >= 0) & (j < 0)).sum()):
        request.note(f"{strangers} pair(s) are not with a training sample and are left out")
    i, j, scores = i[kept], j[kept], pairs["score"].to_numpy()[kept]
    shape, absent = (len(rows), len(columns)), request.absent
    if lonely := _without(rows, rows[np.unique(i)]):
        request.note(f"{len(lonely)} sample(s) have no pair at all: {some(lonely)}")
    if kind != "distance" and (gaps := shape[0] * shape[1] - len(scores)):
        request.note(f"{gaps} absent pair(s) are given {absent or 0:g} (change with --absent)")
    if kind != "distance" and not absent:
        return sparse.csr_array((scores, (i, j)), shape=shape)
    require_memory(9 * shape[0] * shape[1], "Filling in absent pairs", "Use similarities, with 0.")
    X = np.full(shape, np.nan if absent is None else absent)
    if kind == "distance":
        itself = pd.Index(columns).get_indexer(rows)
        X[np.flatnonzero(itself >= 0), itself[itself >= 0]] = 0
    X[i, j] = scores
    if np.isnan(X).any():
        a, b = np.unravel_index(np.isnan(X).argmax(), shape)
        raise InputError(
            f"No distance is given between {rows[a]!r} and {columns[b]!r}. Say what such pairs "
            "get, with --absent."
        )
    return X
