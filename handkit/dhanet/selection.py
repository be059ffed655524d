"""The CPU kernel of the neighbour search."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def select_smallest(scores: np.ndarray, out: np.ndarray) -> None:
    k = out.shape[1]
    best = np.empty(k)
    for row in range(len(scores)):
        best[:] = np.inf
        out[row] = 0
        for column in range(scores.shape[1]):
            score = scores[row, column]
            if score < best[k - 1]:
                place = k - 1
                while place > 0 and best[place - 1] > score:
                    best[place], out[row, place] = best[place - 1], out[row, place - 1]
                    place -= 1
                best[place], out[row, place] = score, column
