"""`effective_k`: how many independent observations a set of overlapping labels is worth.

With a = w / sqrt(length), the sum of w_i w_j o_ij over pairs is the integral over time of the
squared sum of a over the label periods then open. One sweep per entity gives it in O(k log k).
"""

import numpy as np

from lookalike.arrays import NEVER, Floats, Ints
from lookalike.forecast.estimators import WeightedNeighbors, in_parts
from lookalike.forecast.history import History
from lookalike.runtime.jit import inlined, kernel

_SLOT_BITS = 20  # holds the largest k


def effective_k(near: WeightedNeighbors, history: History) -> Floats:
    """`1 / sum(w_i w_j o_ij)`; NaN for a query with no forecast."""
    out, slots = np.empty(len(near.weights)), np.arange(near.positions.shape[1])

    def task(part: slice) -> None:
        positions = near.positions[part]
        order = (history.bars.take(positions) << _SLOT_BITS) | slots
        order.sort()
        order &= (1 << _SLOT_BITS) - 1
        entities = history.entities.take(positions).astype(np.int64)
        starts, ends = history.times.take(positions), history.known_at.take(positions)
        _sweep(order, entities, starts, ends, near.weights[part], out[part])

    in_parts(near.weights, task)
    return out


@kernel
def _sweep(
    order: Ints, entities: Ints, starts: Ints, ends: Ints, weights: Floats, out: Floats
) -> None:
    """`order` lists each query's neighbours by entity, then start."""
    k = order.shape[1]
    closes, heights = np.empty(k, np.int64), np.empty(k)  # a heap of the open periods, by end
    for i in range(len(out)):
        total = pairs = level = 0.0
        size = now = entity = 0
        for turn in range(k + 1):
            j = order[i, min(turn, k - 1)]
            weight, start, end = weights[i, j], starts[i, j], ends[i, j]
            if turn < k and weight == 0:
                continue
            until = start if turn < k and entities[i, j] == entity else NEVER
            while size and closes[0] <= until:
                pairs += level * level * (closes[0] - now)
                now, level, size = closes[0], level - heights[0], size - 1
                _pop(closes, heights, size)
            if turn == k:
                break
            level = level if size else 0.0
            pairs += level * level * (start - now)
            now, entity = start, entities[i, j]
            total += weight
            pairs += weight * weight * (not start < end < NEVER)
            if start < end < NEVER:
                height = weight / np.sqrt(np.float64(end - start))
                _push(closes, heights, size, end, height)
                level, size = level + height, size + 1
        out[i] = total * total / pairs


@inlined
def _push(closes: Ints, heights: Floats, place: int, close: int, height: float) -> None:
    while place and closes[(place - 1) // 2] > close:
        parent = (place - 1) // 2
        closes[place], heights[place] = closes[parent], heights[parent]
        place = parent
    closes[place], heights[place] = close, height


@inlined
def _pop(closes: Ints, heights: Floats, size: int) -> None:
    """Replace the top with the item at `size`, which has just left the heap."""
    place, child = 0, 1
    while child < size:
        child += child + 1 < size and closes[child + 1] < closes[child]
        if closes[child] >= closes[size]:
            break
        closes[place], heights[place] = closes[child], heights[child]
        place, child = child, 2 * child + 1
    closes[place], heights[place] = closes[size], heights[size]
