"""The torch engine without Triton: score a chunk, mask it and keep its best rows.

Scores are float64, which no TF32, bfloat16 or autocast setting of torch's can touch.
"""

from functools import partial

import torch

from lookalike.search.engine import Proposal, stack, with_spare
from lookalike.search.gpu.device_memory import DeviceRows
from lookalike.search.metric import Norm
from lookalike.search.space import Batch, Rounding, Space, float32_rounding

_MAX_QUERIES = 512
_CPU_WORKSPACE_BYTES = 1 << 26


class TorchEngine:
    def __init__(self, space: Space, device: str) -> None:
        self._norm = space.norm
        self._rows = DeviceRows(space, torch.device(device), space.width)

    def propose(self, batch: Batch, k: int) -> Proposal:
        return self._rows.propose(batch, partial(self._search, with_spare(k)))

    def _search(self, count: int, rows: torch.Tensor, batch: Batch) -> Proposal:
        workspace = self._rows.workspace if rows.is_cuda else _CPU_WORKSPACE_BYTES
        chunks = batch.chunks(max(1, min(_MAX_QUERIES, workspace // (128 * count))))
        return stack([_best(self._norm, workspace, count, rows, some) for some in chunks])


def _best(norm: Norm, workspace: int, count: int, rows: torch.Tensor, batch: Batch) -> Proposal:
    points, weights, lo, hi = (
        torch.tensor(values, device=rows.device)
        for values in (
            batch.points,
            batch.weights[batch.groups],
            batch.lo[:, None],
            batch.hi[:, None],
        )
    )
    best = torch.full((len(points), count), torch.inf, dtype=torch.float64, device=rows.device)
    ids = torch.full_like(best, -1, dtype=torch.int64)
    step = max(1, workspace // (24 * (len(points) + 2 * rows.shape[1])))
    for start in range(int(batch.lo.min()), last := int(batch.hi.max()), step):
        stop = min(start + step, last)
        scores = _score(norm, rows[start:stop].double(), points.double(), weights.double())
        if start < batch.lo.max() or stop > batch.hi.min():
            numbers = torch.arange(start, stop, device=rows.device)
            scores.masked_fill_((numbers < lo) | (numbers >= hi), torch.inf)
        top, places = scores.topk(min(count, stop - start), largest=False, sorted=False)
        best, kept = torch.cat([best, top], 1).topk(count, largest=False, sorted=False)
        ids = torch.cat([ids, places + start], 1).gather(1, kept)
    ids = ids.masked_fill_(best == torch.inf, -1).int()
    floors = best.amax(1).cpu().numpy() + (batch.sizes if norm is Norm.L2 else 0)
    return Proposal(ids.cpu().numpy(), floors, Rounding(float32_rounding(rows.shape[1]) * 2.0**-29))


def _score(
    norm: Norm, rows: torch.Tensor, points: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """Shape (queries, rows). A Euclidean score still lacks the query's size."""
    if norm is Norm.L2:
        factors = torch.cat([weights * weights, -2 * weights * points], 1)
        return factors @ torch.cat([rows * rows, rows], 1).T
    scores = rows.new_zeros(len(points), len(rows))
    for j in range(rows.shape[1]):
        scores += torch.addr(points[:, j, None], weights[:, j], rows[:, j], alpha=-1).abs_()
    return scores
