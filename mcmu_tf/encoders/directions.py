"""The main directions of a wide, sparse matrix, along which its rows become short vectors."""

import numpy as np
import scipy.sparse
from sklearn.utils.extmath import randomized_svd

from mcmu_tf.encoders.bins import FEWEST_ROWS

_MOST_COLUMNS = 50_000
_MOST_DIRECTIONS = 128
# With nearly a direction for each row, the directions would give the rows away.
_ROWS_A_DIRECTION = 10


def commonest(counts: np.ndarray) -> np.ndarray:
    """The columns to use, in order, given how many rows have a value in each."""
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_COLUMNS])
    return kept[counts[kept] >= FEWEST_ROWS]


def count_directions(rows: int, columns: int) -> int:
    return max(1, min(_MOST_DIRECTIONS, rows // _ROWS_A_DIRECTION, columns))


def main_directions(matrix: scipy.sparse.csr_array) -> np.ndarray:
    """A matrix of columns × directions."""
    return randomized_svd(matrix, count_directions(*matrix.shape), n_iter=3, random_state=0)[2].T
