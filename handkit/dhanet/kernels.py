"""The two CPU loops behind `neighbours`, compiled by numba.

Inner loops index with unsigned integers: numba checks a signed index for wrap-around, and cannot then use
vector instructions.
"""

import numba
import numpy as np
from numpy import uint64

MIN_GROUPS = 128


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def select_nearest(
    bounds: np.ndarray, queries: np.ndarray, points: np.ndarray, stretch: np.ndarray, out: np.ndarray
) -> None:
    """Fill each row of `out` with the points of least |query - point|² * stretch, in order.

    `bounds` (queries, points) holds lower bounds of those scores. Only points whose bound is under a
    threshold are scored exactly. If the k-th best of them is above the threshold, a second pass looks that
    far, so loose bounds cost time and never accuracy. A NaN gives arbitrary but valid indices.
    """
    count, k = bounds.shape[1], out.shape[1]
    groups = min(count, max(MIN_GROUPS, 2 * k, count // 16))
    minima = np.empty(groups, np.float32)
    open_groups, candidates = np.empty(groups + 1, uint64), np.empty(count + 1, uint64)
    best = np.empty(k)
    for row in range(len(out)):
        _group_minima(bounds, row, minima)
        threshold = _threshold(minima, k)
        for _ in range(2):
            found = _collect(bounds, row, minima, threshold, open_groups, candidates)
            for place in range(k):
                best[place], out[row, place] = np.inf, place
            for seen in range(found):
                point, squares = candidates[seen], points.dtype.type(0)
                for axis in range(points.shape[1]):
                    squares += (queries[row, axis] - points[point, axis]) ** 2
                score, place = squares * stretch[point], min(seen, k - 1)
                if score < best[place]:  # insertion sort
                    while place > 0 and best[uint64(place - 1)] > score:
                        best[uint64(place)] = best[uint64(place - 1)]
                        out[row, uint64(place)] = out[row, uint64(place - 1)]
                        place -= 1
                    best[place], out[row, place] = score, point
            if best[k - 1] <= threshold:
                break
            threshold = np.float32(best[k - 1])


@numba.njit(inline="always")
def _group_minima(bounds: np.ndarray, row: int, minima: np.ndarray) -> None:
    """Group g holds columns g, g + groups, g + 2 groups and so on."""
    for group in range(len(minima)):
        minima[group] = np.inf
    for start in range(0, bounds.shape[1], len(minima)):
        for group in range(min(len(minima), bounds.shape[1] - start)):
            bound, least = bounds[row, uint64(start + group)], minima[group]
            minima[group] = bound if bound < least else least


@numba.njit(inline="always")
def _threshold(minima: np.ndarray, k: int) -> np.float32:
    """A value with k or a few more minima at or under it, and so at least k columns, found by bisection."""
    low, high = np.float32(0), np.float32(0)
    for group in range(k):
        high = max(high, minima[group])
    for _ in range(16):
        middle, under = np.float32(0.5) * (low + high), 0
        for group in range(len(minima)):
            under += minima[group] <= middle
        low, high = (middle, high) if under < k else (low, middle)
        if k <= under <= k + 2:
            break
    return high


@numba.njit(inline="always")
def _collect(
    bounds: np.ndarray,
    row: int,
    minima: np.ndarray,
    threshold: np.float32,
    open_groups: np.ndarray,
    candidates: np.ndarray,
) -> int:
    """List the columns at or under the threshold. Always writing, and counting only hits, avoids branches."""
    opened = found = 0
    for group in range(len(minima)):
        open_groups[uint64(opened)] = group
        opened += minima[group] <= threshold
    for start in range(0, bounds.shape[1], len(minima)):
        for position in range(opened):
            column = uint64(start) + open_groups[position]
            if column >= uint64(bounds.shape[1]):
                break
            candidates[uint64(found)] = column
            found += bounds[row, column] <= threshold
    return found


@numba.njit(cache=True, nogil=True)
def scatter_sum(gradient: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Add each row of `gradient` to the rows of `out` that the same row of `rows` lists."""
    for bag in range(len(rows)):
        for member in range(rows.shape[1]):
            row = uint64(rows[bag, member])
            for axis in range(out.shape[1]):
                out[row, axis] += gradient[bag, axis]
