"""Turns a peer's sampling function into a route, with what a serving step adds around it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from cell import Call, Cell, Drawn
from torch import Tensor
from works import Work


@dataclass(frozen=True)
class Peer:
    draw: Callable[[Tensor, Work, int], Tensor]
    """From logits, work and seed to tokens."""
    top_values: Callable[[Tensor, int], Tensor] | None = None
    """The best n of each row, in any order, for log-probabilities."""
    wants_scaled: bool = False
    """Whether it gets `Cell.scaled_logits` in place of the bf16 ones."""

    def __call__(self, cell: Cell) -> Call:
        if cell.work.serving:
            return self._serving(cell)
        logits = cell.scaled_logits if self.wants_scaled else cell.logits
        work = replace(cell.work, temperature=1) if self.wants_scaled else cell.work
        return lambda index: Drawn(self.draw(logits[cell.rows(index)], work, index))

    def _serving(self, cell: Cell) -> Call:
        from serving import Requests  # Only these works need Triton.

        requests = Requests(cell)
        work = replace(cell.work, temperature=1)

        def call(index: int) -> Drawn:
            rows = cell.rows(index)
            scaled, block_sums = requests.edit(rows)
            tokens = self.draw(scaled, work, index)
            top = None
            if work.top_logprobs and self.top_values:
                top = self.top_values(cell.logits[rows], work.top_logprobs)
            return requests.commit(rows, tokens, block_sums, top)

        return call
