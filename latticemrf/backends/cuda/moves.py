"""Binary moves on the GPU: the reference's network, cut by push-relabel."""

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.min_cut import min_cut
from latticemrf.backends.moves import Cut, MoveModel
from latticemrf.backends.reference.moves import cut_move_with


def cut_move(
    model: MoveModel, current: Array, proposal: Array, scales: Array, flows: Array | None
) -> Cut:
    return cut_move_with(min_cut, model, current, proposal, scales, flows)
