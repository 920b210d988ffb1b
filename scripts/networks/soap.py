"""SOAP (Vyas et al. 2024): Adam in the eigenvectors of each layer's gradient covariances."""

from collections.abc import Iterable

import torch

_MOMENTUM, _MEMORY, _STEPS_PER_BASIS, _WEIGHT_DECAY = 0.93, 0.99, 20, 0.01


class Soap:
    """The state of one parameter, seen as a matrix with a row per output channel."""

    def __init__(self, parameter: torch.Tensor) -> None:
        self.parameter, self.n_steps = parameter, 0
        shape = parameter.reshape(len(parameter), -1).shape
        self.mean, self.square = torch.zeros(shape), torch.zeros(shape)
        self.covariances = [torch.zeros(side, side) for side in shape]
        self.bases = [torch.eye(side) for side in shape]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        gradient = self.parameter.grad.reshape(self.mean.shape)
        self.n_steps += 1
        left, right = self.bases
        self.mean.lerp_(gradient, 1 - _MOMENTUM)
        self.square.lerp_((left.T @ gradient @ right) ** 2, 1 - _MEMORY)
        spread = (self.square / (1 - _MEMORY**self.n_steps)).sqrt() + 1e-8
        move = left @ (left.T @ self.mean @ right / spread) @ right.T
        self.parameter -= rate * (move.view(self.parameter.shape) + _WEIGHT_DECAY * self.parameter)
        for covariance, side in zip(self.covariances, (gradient, gradient.T), strict=True):
            covariance.lerp_(side @ side.T, 1 - _MEMORY)
        if self.n_steps % _STEPS_PER_BASIS == 1:
            self._turn(torch.linalg.eigh(each.double())[1].float() for each in self.covariances)

    def _turn(self, bases: Iterable[torch.Tensor]) -> None:
        """Change the bases, and carry the variances over."""
        left, right = bases
        self.square = (left.T @ self.bases[0]) ** 2 @ self.square @ (self.bases[1].T @ right) ** 2
        self.bases = [left, right]
