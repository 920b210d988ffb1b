"""Periodic Ising and Potts grids in thrml, as compiled two-colour Gibbs samplers."""

from collections.abc import Callable, Iterator

import equinox
import jax
import jax.numpy as jnp
import numpy as np
import thrml
from thrml import models

# JAX's generators differ in speed, and so do the two ways to hand XLA the model.
GENERATORS = ("threefry2x32", "rbg")


def samplers(
    side: int, n_labels: int, weight: float, n_sweeps: int
) -> Iterator[tuple[str, Callable[[], np.ndarray]]]:
    """Yield each way to sample ``Potts(weight)`` with no unary costs, and its name."""
    index = np.arange(side * side).reshape(side, side)
    is_black = np.indices(index.shape).sum(axis=0) % 2 == 0
    colours = [index[is_black], index[~is_black]]
    program, state = _program(index, colours, n_labels, weight)
    blocks = program.gibbs_spec.free_blocks
    schedule = thrml.SamplingSchedule(n_warmup=n_sweeps, n_samples=1, steps_per_sample=1)

    def run(key: jax.Array, program: thrml.FactorSamplingProgram) -> list[jax.Array]:
        return thrml.sample_states(key, program, schedule, state, [], blocks)

    def unpack(halves: list[jax.Array]) -> np.ndarray:
        labels = np.empty((side, side), np.int32)
        labels[is_black], labels[~is_black] = (half[0] for half in halves)
        return labels

    # The program holds a Python object a node, which must not be walked at each call.
    arrays, rest = equinox.partition(program, equinox.is_array)
    leaves, tree = jax.tree.flatten(arrays)
    forms = {
        "constants": jax.jit(lambda key, _: run(key, program)),
        "arguments": jax.jit(lambda key, x: run(key, equinox.combine(tree.unflatten(x), rest))),
    }
    for generator in GENERATORS:
        key = jax.random.key(0, impl=generator)
        for name, form in forms.items():
            yield f"{generator}, model as {name}", lambda f=form, k=key: unpack(f(k, leaves))


def _program(
    index: np.ndarray, colours: list[np.ndarray], n_labels: int, weight: float
) -> tuple[thrml.FactorSamplingProgram, list[jax.Array]]:
    kind = thrml.SpinNode if n_labels == 2 else thrml.CategoricalNode
    nodes = np.array([kind() for _ in range(index.size)], object)
    ends = [np.tile(index.ravel(), 2), np.ravel([np.roll(index, -1, axis) for axis in (0, 1)])]
    edges = [thrml.Block(list(nodes[end])) for end in ends]
    # `IsingEBM` would add a factor for the field, which is zero here.
    if n_labels == 2:
        factor = models.SpinEBMFactor(edges, jnp.full(2 * index.size, weight / 2))
        conditional = models.SpinGibbsConditional()
    else:
        tables = jnp.broadcast_to(weight * jnp.eye(n_labels), (2 * index.size, n_labels, n_labels))
        factor = models.SquareCategoricalEBMFactor(edges, tables)
        conditional = models.CategoricalGibbsConditional(n_labels)
    spec = thrml.BlockGibbsSpec([thrml.Block(list(nodes[colour])) for colour in colours], [])
    rng, dtype = np.random.default_rng(0), bool if n_labels == 2 else np.uint8
    state = [jnp.asarray(rng.integers(n_labels, size=len(c)).astype(dtype)) for c in colours]
    return thrml.FactorSamplingProgram(spec, [conditional] * 2, [factor], []), state
