"""Solve a grid model whose costs are built one tile at a time."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.graph_manipulation import bind

from latticemrf.backends import arrays as array_layer
from latticemrf.backends import checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.philox import draw_key
from latticemrf.backends.selection import Backend, choose_backend
from latticemrf.grid.graph_cut.solver import graph_cut
from latticemrf.grid.terms import Terms
from latticemrf.imaging.windows import within
from latticemrf.tiled import solvers
from latticemrf.tiled.cuts import certified_cut, largest_coupling
from latticemrf.tiled.lazy import Lazy, empty_like, in_chunks, take_lazily
from latticemrf.tiled.models import Build, as_model, is_local, is_unchanged, terms_of, tile_terms
from latticemrf.tiled.solvers import Solver
from latticemrf.tiled.tiling import Tile, Tiling

# The default halo of solvers in which a cost can affect pixels at any distance.
_HALOS = {2: 32, 3: 16}  # by the number of spatial axes
# The side of the corner on which the model and the options are tried.
_TRIAL_SIDE = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution:
    """Lazy results, in the chunks of the first array. Compute them together to solve only once.

    Attributes
    ----------
    labels : int32 Dask array of shape ([D,] H, W)
    certain : bool Dask array of shape ([D,] H, W)
        True where the result is proved to be the solver's on the whole image. For a two-label
        `graph_cut`, that is the global optimum.
    probabilities : float32 Dask array of shape ([D,] H, W, L), or None
        The marginals from `gibbs`, `mean_field` or `sum_product`.
    """

    labels: Lazy
    certain: Lazy
    probabilities: Lazy | None


def solve(
    build: Build,
    *arrays: ArrayLike,
    solver: Solver = graph_cut,
    halo: int | None = None,
    margin: int = 0,
    channel_axis: int | None = -1,
    **options: Any,
) -> Solution:
    """Run ``solver(build(*arrays), **options)`` tile by tile, so that no worker holds it all.

    A tile is a chunk of the first array and a halo around it, whose results are dropped.

    `sample`, `gibbs`, `mean_field`, `sum_product` and `icm` give the whole image's result,
    whatever the chunks. A two-label `graph_cut` solves each tile with its rim held at 0 and at 1,
    and where the two agree the label is the global optimum's. Other solvers are approximate.

    Parameters
    ----------
    build : callable
        Takes one tile of each array, and returns the `GridMRF` of those pixels. A cost must depend
        only on the pixels within `margin`, so give `contrast_weights` a `scale`. It is called at
        once on a small corner, and later on each tile and on small patches. If the model has 6
        or 26 neighbours, the arrays are volumes, and are cut along three axes.
    *arrays : Dask or Zarr arrays of shape (H, W, ...), or (D, H, W, ...) for a volume
    solver : function
        Any grid solver, such as ``lm.sum_product``.
    halo : int, optional
        The overlap in pixels. For the first five solvers above, the default is all that they
        need: the sweeps times 2, or times 4 with 8 neighbours and 8 with 26. For the others it is
        32, or 16 in a volume.
    margin : int
        Further pixels that `build` sees and that are not solved: the radius of its filters.
    channel_axis : {-1, None}
        None says that every axis of the first array is spatial, which the model must bear out.
    **options
        Those of `solver`, without `callback` and `progress`. `init` may be lazy. `tol` is 0 by
        default for the first five solvers, since tiles that stop at different sweeps are only
        approximate.

    Returns
    -------
    Solution

    Warns
    -----
    UserWarning
        When computed, if a patch gets other costs alone than in its tile, or `build` has changed
        since this call. `certain` is then False in that tile.

    Examples
    --------
    >>> import dask.array as da
    >>> import latticemrf as lm
    >>> from latticemrf import tiled
    >>> field = da.random.default_rng(0).normal(size=(100, 100), chunks=50)
    >>> def build(tile):
    ...     return lm.GridMRF.ising(tile.shape, coupling=0.2, field=tile)
    >>> labels = tiled.solve(build, field, solver=lm.sample, n_sweeps=5, rng=1).labels
    >>> bool((labels.compute() == lm.sample(build(field.compute()), n_sweeps=5, rng=1)).all())
    True
    """
    if not callable(build):
        raise TypeError(
            f"build must be a function that makes a GridMRF, not {type(build).__name__}"
        )
    if not arrays:
        raise TypeError("solve needs at least one array after build")
    options = solvers.complete_options(solver, options)
    margin = checks.whole_number(margin, "margin")
    named = {f"array {index}": array for index, array in enumerate(arrays)}
    if channel_axis not in (-1, None):
        raise ValueError(f"channel_axis must be -1 or None, not {channel_axis!r}: move it last")
    named |= {} if options["init"] is None else {"init": options["init"]}
    options["init"] = None if options["init"] is None else True  # each tile has its own
    if "rng" in options:
        generator = checks.generator(options["rng"])
        options["rng"] = copy.deepcopy(generator)
        draw_key(generator)  # advances it, as would a call on the whole image

    def try_corner(n_axes: int) -> tuple[list[Lazy], Sequence[Array], Terms]:
        images, span = _take_images(named, n_axes), slice(_TRIAL_SIDE + 2 * margin)
        corner = dask.compute(*(image[(span,) * n_axes] for image in images))
        return images, corner, terms_of(build, corner[: len(arrays)])

    # Only the model can tell a volume from an image with channels.
    images, corner, trial = try_corner(2)
    n_axes = trial.neighbourhood.n_axes
    if channel_axis is None and images[0].ndim != n_axes:
        raise ValueError(
            f"array 0 has {images[0].ndim} spatial axes if channel_axis=None, but build made a "
            f"model of {n_axes}. A volume needs connectivity=6 or 26"
        )
    if n_axes == 3:
        images, corner, trial = try_corner(3)
    init = corner[-1] if options["init"] else None
    solver(as_model(trial), **solvers.trial_options(options) | {"init": init})

    reach = solvers.reach(solver, options, trial.neighbourhood)
    is_cut = solver is graph_cut and trial.n_labels == 2
    if halo is None:
        halo = _HALOS[n_axes] if reach is None else reach
    chunks = images[0].chunks[:n_axes]
    tiling = Tiling(chunks, checks.whole_number(halo, "halo", int(is_cut)), margin)
    job = _Job(build, corner[: len(arrays)], trial, margin, solver, options, reach)
    if is_cut and tiling.chunks != tuple((side,) for side in tiling.shape):
        results = _cut_tiles(job, tiling, images[: len(arrays)])
    else:
        results = tiling.map(job.solve, images)

    def part(index: int, dtype: type, *tail: int) -> Lazy:
        meta = empty_like(images[0], n_axes + len(tail), dtype)
        return in_chunks(tiling.part(results, index, meta, *tail), chunks)

    has_marginals = solver in solvers.WITH_PROBABILITIES
    return Solution(
        labels=part(0, np.int32),
        certain=part(1, bool),
        probabilities=part(2, np.float32, trial.n_labels) if has_marginals else None,
    )


def _take_images(named: dict[str, ArrayLike], n_axes: int) -> list[Lazy]:
    images = [take_lazily(value, name, n_axes=n_axes) for name, value in named.items()]
    for name, image in zip(named, images, strict=True):
        if image.shape[:n_axes] != images[0].shape[:n_axes]:
            raise ValueError(
                f"{name} has shape {image.shape}, but must begin with the "
                f"{'slices, ' * (n_axes - 2)}rows and columns of "
                f"array 0, {images[0].shape[:n_axes]}"
            )
    return images


def _form_of(terms: Terms) -> str:
    return f"{terms.n_labels} labels and {terms.neighbourhood.n_directions} neighbours"


def _cut_tiles(job: "_Job", tiling: Tiling, images: Sequence[Lazy]) -> Lazy:
    """Find the whole image's largest coupling, and then cut each tile at its scale."""
    trial = job.trial
    if trial.weights is None and trial.shared_host_costs() is not None:  # all edges are alike
        return tiling.map(job.cut, images, largest_coupling(trial, Backend("numpy")))
    by_tile = Tiling(tiling.chunks, 1, job.margin).map(job.survey, images)
    one = (1,) * tiling.n_axes
    largest = by_tile.map_blocks(partial(np.full, one), chunks=one, meta=np.empty(one)).max()
    # The images are read again after the survey, or Dask would keep all their chunks until then.
    return tiling.map(job.cut, bind(images, largest), largest)


@dataclass(frozen=True)
class _Job:
    """What a worker does with a tile. `pixels` holds the arrays for `build`, then any `init`."""

    build: Build
    corner: Sequence[Array]
    trial: Terms  # built from the corner
    margin: int
    solver: Solver
    options: dict[str, Any]
    reach: int | None

    def solve(self, tile: Tile, _: None, *pixels: Array) -> list[Array]:
        terms, local = self._checked_terms(tile, pixels)
        init = pixels[-1][within(tile.solved, tile.seen)] if self.options["init"] else None
        labels, *probabilities = self._run_solver(terms, tile, init)
        certain = tile.far_from_seams(self.reach or 0, array_layer.namespace(pixels[0]))
        certain &= local and (self.reach is not None or tile.is_whole)
        return _cores(tile, pixels[0], labels, certain, *probabilities)

    def survey(self, tile: Tile, _: None, *pixels: Array) -> float:
        terms = tile_terms(self._terms(pixels), tile)
        backend = self._backend(terms, tile)
        with backend.activate():
            return largest_coupling(terms, backend)

    def cut(self, tile: Tile, largest: float, *pixels: Array) -> list[Array]:
        terms, local = self._checked_terms(tile, pixels)
        backend, core = self._backend(terms, tile), within(tile.core, tile.solved)
        with backend.activate():
            found = certified_cut(terms, tile, core, float(largest), backend) if local else None
        if found is None:
            found = self._run_solver(terms, tile, None)[0], np.zeros(terms.shape, bool)
        return _cores(tile, pixels[0], *found)

    def _terms(self, pixels: Sequence[Array]) -> Terms:
        terms = terms_of(self.build, pixels[: len(self.corner)])
        form, first = _form_of(terms), _form_of(self.trial)
        if form != first:
            raise ValueError(f"build made a model of {form} after one of {first}")
        return terms

    def _checked_terms(self, tile: Tile, pixels: Sequence[Array]) -> tuple[Terms, bool]:
        terms, pixels = self._terms(pixels), pixels[: len(self.corner)]
        local = is_unchanged(self.build, self.corner, self.trial) and (
            tile.is_whole or is_local(self.build, pixels, terms, self.margin)
        )
        return tile_terms(terms, tile), local

    def _backend(self, terms: Terms, tile: Tile) -> Backend:
        """Choose by the whole image's size, so that all tiles use one backend and round alike."""
        size = math.prod(tile.shape) * terms.n_labels
        return choose_backend(self.options["backend"], terms.origin, size)

    def _run_solver(self, terms: Terms, tile: Tile, init: Array | None) -> list[ArrayLike]:
        options = copy.deepcopy(self.options)  # every tile, and every retry, draws the same key
        options.update(init=init, backend=self._backend(terms, tile).name)
        result = self.solver(as_model(terms), **options)
        if self.solver in solvers.WITH_PROBABILITIES:
            return [result.labels, result.probabilities]
        return [getattr(result, "labels", result)]  # `sample` returns bare labels


def _cores(tile: Tile, like: Array, *results: ArrayLike) -> list[Array]:
    """Copy the core of each result to the device that holds the tile's pixels."""
    core = within(tile.core, tile.solved)
    return [
        array_layer.beside(array_layer.take_in(result, "a result")[0][core].copy(), like)
        for result in results
    ]
