"""The least and the most that a subgroup's share can be, by arithmetic (Duncan and Davis, 1953)."""

import numpy as np

from mcmu_tf.subgroups.cells import Cells

_SLACK = 3.0  # standard deviations, for totals that are not exact


def bounds(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """A cell has no more of a class than its set has, and no less than the others have no room for.

    Both arrays are subgroups × classes.
    """
    totals, own = cells.totals, cells.weights[:, None]
    members = np.maximum(totals.weights, cells.by_set @ cells.weights)[cells.sets, None]
    shares, slack = totals.shares[cells.sets], _SLACK * np.sqrt(totals.errors[cells.sets])
    least = np.clip(members * (shares - slack) - (members - own), 0, own)
    most = np.clip(members * (shares + slack), 0, own)
    return cells.as_shares(least), cells.as_shares(most)
