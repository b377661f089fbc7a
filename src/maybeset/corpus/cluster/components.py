"""The connected components of a graph that no lane holds whole.

Large-star and small-star steps (Kiveris et al., 2014) alternate until every component is a star
around its least node. Edges never grow in number, and a chain of n takes about log n rounds.
"""

import numpy as np
import numpy.typing as npt

from maybeset.corpus.cluster.mesh import Inbox, Lane, Mail, Mesh, fetched, joined, lane_of
from maybeset.records.texts import Indexes


def scrambled(numbers: Indexes) -> npt.NDArray[np.uint64]:
    """Distinct and uniform words for distinct numbers."""
    words = (numbers + 1).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (words ^ words >> 32) * np.uint64(0xBF58476D1CE4E5B9)


def distinct_pairs(ones: Indexes, others: Indexes) -> tuple[Indexes, Indexes]:
    """Sorted."""
    order = np.lexsort((others, ones))
    ones, others = ones[order], others[order]
    new = np.ones(len(ones), np.bool_)
    new[1:] = (ones[1:] != ones[:-1]) | (others[1:] != others[:-1])
    return ones[new], others[new]


def send_edges(lane: Lane, ones: Indexes, others: Indexes) -> None:
    """To the lanes of both their ends."""
    lane.send(lane_of(ones), ones, others)
    lane.send(lane_of(others), others, ones)


def neighbours(edges: Inbox) -> tuple[Indexes, Indexes, Indexes]:
    """For each distinct edge: its node here, its other node, and the least node of those that
    are the first or touch it."""
    nodes, others = distinct_pairs(*joined(edges, np.int64, np.int64))
    return nodes, others, np.minimum(nodes, others[np.searchsorted(nodes, nodes)])


def _large_star(lane: Lane, edges: Inbox) -> tuple[bool]:
    nodes, others, least = neighbours(edges)
    larger = others > nodes
    lane.send(lane_of(others[larger]), others[larger], least[larger])
    # In a star, a node with a lesser neighbour has no other.
    return (bool(np.any((least < nodes) & (others != least))),)


def _small_star(lane: Lane, edges: Inbox) -> None:
    nodes, others, least = neighbours(edges)
    send_edges(lane, np.where(others == least, nodes, others), least)


def stars(mesh: Mesh, edges: Mail) -> Mail:
    """Takes what `send_edges` sent. In the result, `neighbours` gives each node's component."""
    while True:
        unfinished, moved = mesh.run(_large_star, edges, values=1, mails=1)
        if not any(fetched(unfinished)):
            return edges
        (edges,) = mesh.run(_small_star, moved, mails=1)
