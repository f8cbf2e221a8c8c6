"""How much each row counts towards its set's totals, and how much evidence it holds.

A row may stand for several people in two ways. As a *count*, it is people who look alike, each
with a class of their own. As a *survey weight*, or as copies of one record, it is one person whose
class is counted many times, and that is the evidence of one row only.
"""

import numpy as np

_MOST_REPEATS = 0.01  # of rows that equal another in their set, for weights to be counts


def are_counts(weights: np.ndarray, kind: str, equals: np.ndarray, set_ids: np.ndarray) -> bool:
    """Whether the weights count people. `kind` is the option `weight_kind`.

    With "auto", they do in a tabulation: a few kinds of row, each at most once in a set.
    `equals` has an id for each row, which equal rows share.
    """
    if kind != "auto":
        return kind == "counts"
    if (weights % 1).any() or 2 * len(np.unique(equals)) > len(equals):
        return False
    return len(np.unique(ids_within_sets(equals, set_ids))) >= (1 - _MOST_REPEATS) * len(equals)


def times_counted(
    weights: np.ndarray | None, originals: np.ndarray, set_ids: np.ndarray
) -> np.ndarray:
    """For each row, the total weight of its person's copies in its set."""
    person = np.unique(ids_within_sets(originals, set_ids), return_inverse=True)[1]
    return np.bincount(person, weights)[person].astype(np.float32)


def ids_within_sets(ids: np.ndarray, set_ids: np.ndarray) -> np.ndarray:
    """New ids, which rows share only if they share both their id and their set."""
    return ids.astype(np.int64) * (int(set_ids.max()) + 1) + set_ids
