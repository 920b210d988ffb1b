"""Race cuts of volumes against PyMaxflow, and expansion on a planar graph against gco-wrapper.

    python samples/benchmarks/volumes_and_graphs.py [volumes] [graphs]

Times are the best of several runs, and include building the model.
Memory is how far a new process's peak rises above its inputs.
"""

import multiprocessing
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from graph_cuts import timed
from scipy import ndimage, spatial

import latticemrf as lm

N_NODES, N_LABELS = 60_000, 8


def noisy_volume(side: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    blobs = ndimage.zoom(rng.standard_normal((12, 12, 12), np.float32), side / 12, order=1) > 0
    grey = blobs + 0.8 * rng.standard_normal(blobs.shape, np.float32)
    return np.rint(50 * np.stack([grey**2, (grey - 1) ** 2], axis=-1))


def our_cut(unary: np.ndarray, weight: int) -> float:
    return float(lm.graph_cut(lm.GridMRF(unary, lm.Potts(weight), connectivity=6)).energy)


def pymaxflow_cut(unary: np.ndarray, weight: int) -> float:
    import maxflow

    n_voxels, structure = unary[..., 0].size, np.zeros((3, 3, 3))
    structure[2, 1, 1] = structure[1, 2, 1] = structure[1, 1, 2] = 1
    graph = maxflow.Graph[int](n_voxels, 3 * n_voxels)
    nodes = graph.add_grid_nodes(unary.shape[:3])
    graph.add_grid_edges(nodes, weight, structure, symmetric=True)
    graph.add_grid_tedges(nodes, unary[..., 1], unary[..., 0])
    energy = float(graph.maxflow())
    graph.get_grid_segments(nodes)
    return energy


def kilobytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(cut: Callable[[np.ndarray, int], float], side: int, weight: int) -> tuple[float, ...]:
    """Return the energy, the seconds and the gigabytes."""
    unary = noisy_volume(side).astype(np.float32 if cut is our_cut else int)
    seconds, _ = timed(partial(cut, unary, weight), 2)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = kilobytes("VmRSS")
    energy = cut(unary, weight)
    return energy, seconds, (kilobytes("VmHWM") - before) * 1.024e-6


def volumes() -> None:
    print("| Voxels | Coupling | Seconds: ours, PyMaxflow | Times faster | GB: ours, PyMaxflow |")
    for side, weight in ((128, 15), (128, 60), (206, 30)):
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            ours, theirs = (
                pool.apply(measure, (cut, side, weight)) for cut in (our_cut, pymaxflow_cut)
            )
        if ours[0] != theirs[0]:
            raise AssertionError(f"the energies differ: {ours[0]} and {theirs[0]}")
        print(
            f"| {side**3 / 1e6:.1f} million | {weight} | {ours[1]:.2f}, {theirs[1]:.2f} |",
            f"{theirs[1] / ours[1]:.1f} | {ours[2]:.2f}, {theirs[2]:.2f} |",
        )


def planar_graph() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return unary costs, edges and weights for a triangulation whose nodes are in no order."""
    rng = np.random.default_rng(0)
    points = rng.random((N_NODES, 2))
    triangles = spatial.Delaunay(points).simplices
    edges = np.unique(np.sort(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1), axis=0)
    truth = spatial.KDTree(rng.random((80, 2))).query(points)[1] % N_LABELS
    scores = np.eye(N_LABELS)[truth] + 0.7 * rng.standard_normal((N_NODES, N_LABELS))
    unary = np.rint(100 * (scores.max() - scores)).astype(np.int32)
    return unary, edges.astype(np.int32), rng.integers(5, 15, len(edges), np.int32)


def our_expansion(
    unary: np.ndarray, edges: np.ndarray, table: np.ndarray, weights: np.ndarray, **options: int
) -> np.ndarray:
    return lm.graph_cut(lm.GraphMRF(unary, edges, table, weights=weights), **options).labels


def graphs() -> None:
    import gco

    unary, edges, weights = planar_graph()
    distance = abs(np.subtract(*np.indices((N_LABELS, N_LABELS), np.int32)))
    tables = {
        "Potts, weak": 2 * distance.clip(0, 1),
        "Potts, strong": 7 * distance.clip(0, 1),
        "Truncated linear": 2 * distance.clip(0, 3),
    }
    print("| Pair cost | Passes | Seconds: ours, GCO | Times faster | Our energy over GCO's |")
    for name, table in tables.items():
        mrf = lm.GraphMRF(unary, edges, table, weights=weights)
        own = partial(our_expansion, unary, edges, table, weights)
        peer = partial(
            gco.cut_general_graph,
            edges,
            weights,
            unary,
            table,
            algorithm="expansion",
            down_weight_factor=1,
        )
        for passes, pair in (
            ("Default", (own, peer)),
            ("One", (partial(own, max_iter=1), partial(peer, n_iter=1))),
        ):
            (ours, labels), (theirs, peer_labels) = (timed(solve, 2) for solve in pair)
            ratio = mrf.energy(labels) / mrf.energy(peer_labels)
            print(
                f"| {name} | {passes} | {ours:.2f}, {theirs:.2f} |",
                f"{theirs / ours:.1f} | {ratio:.4f} |",
            )


if __name__ == "__main__":
    for race in sys.argv[1:] or ("volumes", "graphs"):
        {"volumes": volumes, "graphs": graphs}[race]()
