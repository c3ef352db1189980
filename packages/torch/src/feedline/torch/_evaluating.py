"""Gathering what the ranks find in evaluation, where their batches may differ in size."""

from typing import Any

import torch
from feedline.torch._accelerate import for_each_tensor, from_each_rank


class Evaluation:
    """One evaluation. With `is_interleaved`, rank r of n has the rows r, r + n and so on."""

    def __init__(self, accelerator: Any, is_interleaved: bool):
        self._accelerator, self._is_interleaved = accelerator, is_interleaved
        self._rows_before = self._sizes = [0] * accelerator.num_processes
        self._loss_is_next = False
        self._sums = torch.zeros(2, dtype=torch.float64)
        """Those of the weighted losses and of their weights."""

    @property
    def loss(self) -> float | None:
        total, weight = self._sums.tolist()
        return total / weight if weight else None

    def add_step(self, rows: int, loss: torch.Tensor | None, weight: float) -> None:
        """Note this rank's batch. `loss` is a mean over `weight` rows or tokens."""
        has_loss = loss is not None and weight > 0
        own = torch.tensor([[rows, weight * has_loss]], device=self._accelerator.device)
        sizes, weights = self._accelerator.gather(own).cpu().double().T
        self._rows_before = [a + b for a, b in zip(self._rows_before, self._sizes, strict=True)]
        self._sizes, self._loss_is_next = sizes.long().tolist(), loss is not None
        if loss is not None:
            losses = self._accelerator.gather(loss.reshape(1)).cpu().double()
            self._sums += torch.stack([(losses * weights)[weights > 0].sum(), weights.sum()])

    def gather(self, data: Any) -> Any:
        """Return all ranks' values of this step. Those of rows are in the order of the dataset."""
        if self._loss_is_next:
            # The loop has repeated it by a batch size of its own.
            self._loss_is_next = False
            data = data[:1].repeat(self._sizes[self._accelerator.process_index])
        return for_each_tensor(self._gather_tensor, data)

    def _gather_tensor(self, tensor: torch.Tensor) -> torch.Tensor:
        by_rank = from_each_rank(self._accelerator, tensor)
        if len(by_rank) == 1:
            return by_rank[0]
        gathered = torch.cat(by_rank)
        if not self._is_interleaved or list(map(len, by_rank)) != self._sizes:
            return gathered
        positions = [
            torch.arange(before, before + size) * len(by_rank) + rank
            for rank, (before, size) in enumerate(zip(self._rows_before, self._sizes, strict=True))
        ]
        return gathered[torch.cat(positions).argsort()]
