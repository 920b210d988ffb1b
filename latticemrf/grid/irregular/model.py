"""The model on any graph."""

from dataclasses import replace

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import ArrayLike
from latticemrf.backends.public_calls import public_methods
from latticemrf.grid.irregular.superpixels import adjacency_graph
from latticemrf.grid.irregular.terms import check_graph
from latticemrf.grid.pairwise import Potts, TruncatedLinear, TruncatedQuadratic


@public_methods
class GraphMRF:
    """A Markov random field on any graph, for `graph_cut`, `icm` and `marginals`.

    The energy of labels x is::

        E(x) = sum_i unary[i, x_i] + sum_(i,j) w_ij V(x_i, x_j)

    The model keeps its own copy of the arrays, and is solved on the CPU. Results come back as the
    same kind of array as `unary`.

    Parameters
    ----------
    unary : array_like of shape (N, L)
        The cost of each label at each node. ``+inf`` forbids a label.
    edges : array_like of shape (E, 2)
        Pairs of nodes. Every row counts, so list an edge once and not in both directions. A node
        may have no edge, or one to itself.
    pairwise : Potts, TruncatedLinear, TruncatedQuadratic, or array_like
        V, or a table ``(L, L)``, or one for each edge ``(E, L, L)``. A table's row is the label of
        the edge's first node.
    weights : array_like of shape (E,), optional
        w, which is 1 by default.

    Examples
    --------
    >>> import latticemrf as lm
    >>> mrf = lm.GraphMRF([[0, 3], [2, 1], [0, 3]], [[0, 1], [1, 2], [2, 0]], lm.Potts(2.0))
    >>> float(mrf.energy([0, 1, 0])), lm.graph_cut(mrf).labels
    (5.0, array([0, 0, 0], dtype=int32))
    """

    def __init__(
        self,
        unary: ArrayLike,
        edges: ArrayLike,
        pairwise: Potts | TruncatedLinear | TruncatedQuadratic | ArrayLike,
        *,
        weights: ArrayLike | None = None,
    ) -> None:
        with np.errstate(over="ignore", under="ignore"):
            self._terms = check_graph(unary, edges, pairwise, weights)

    @classmethod
    def from_superpixels(
        cls,
        unary: ArrayLike,
        superpixels: ArrayLike,
        pairwise: Potts | TruncatedLinear | TruncatedQuadratic | ArrayLike,
        *,
        image: ArrayLike | None = None,
    ) -> "GraphMRF":
        """Build the model whose nodes are superpixels, or supervoxels.

        Node i is the superpixel numbered i, so ``result.labels[superpixels]`` is a label image. Its
        costs are the sums over its pixels. Two superpixels that share a border of length n have::

            w = n * exp(-d**2 / mean(d**2))

        where d is the distance between their mean colours, and the mean is over all borders.

        Parameters
        ----------
        unary : array_like of shape (H, W, L) or (D, H, W, L)
            The cost of each label at each pixel.
        superpixels : array_like of shape (H, W) or (D, H, W)
            Whole numbers from 0. A number that is not used gets a node with no costs.
        pairwise : Potts, TruncatedLinear, TruncatedQuadratic or (L, L) array_like
            A table's row is the label of the superpixel with the lower number.
        image : array_like, optional
            Of the shape of `superpixels`, and perhaps a last axis of channels. Without it, w is n,
            and the energy is that of the grid.

        Returns
        -------
        GraphMRF

        Examples
        --------
        >>> import numpy as np
        >>> import latticemrf as lm
        >>> unary, superpixels = [[[0, 3], [2, 1], [4, 0]]], np.array([[0, 0, 1]])
        >>> mrf = lm.GraphMRF.from_superpixels(unary, superpixels, lm.Potts(1.0))
        >>> lm.graph_cut(mrf).labels[superpixels]
        array([[0, 0, 1]], dtype=int32)
        """
        unary, origin = arrays.take_in(unary, "unary")
        with np.errstate(over="ignore", under="ignore"):
            costs, edges, weights = adjacency_graph(arrays.to_host(unary), superpixels, image)
        mrf = cls(costs, edges, pairwise, weights=weights)
        mrf._terms = replace(mrf._terms, origin=origin)
        return mrf

    @property
    def shape(self) -> tuple[int]:
        """The shape of a labeling, ``(N,)``."""
        return (len(self._terms.unary),)

    @property
    def n_labels(self) -> int:
        """The number of labels, L."""
        return self._terms.n_labels

    def energy(self, labels: ArrayLike) -> ArrayLike:
        """Return E(labels), summed in float64.

        Parameters
        ----------
        labels : array_like of shape (..., N)
            Whole numbers from 0 to L - 1.

        Returns
        -------
        float or array of shape (...)
            ``inf`` where a forbidden label is used.
        """
        labels = checks.label_array(labels, "labels", self._terms.unary, self.n_labels)
        if labels.shape[-1:] != self.shape:
            raise ValueError(f"labels must have shape {self.shape}, not {labels.shape}")
        return self._terms.origin.give_back(np.asarray(self._terms.energy(labels)))

    def __repr__(self) -> str:
        n_nodes, n_edges = self.shape[0], len(self._terms.edges)
        return f"GraphMRF(n_nodes={n_nodes}, n_edges={n_edges}, n_labels={self.n_labels})"
