"""The rows that the check looks at, as plain arrays."""

import dataclasses

import numpy as np

from mcmu_tf.supervision.priors import Priors


@dataclasses.dataclass(frozen=True)
class CheckSample:
    """Random rows, none of them a repeat within its set. Images are shrunk to a few pixels.

    Attributes:
        features: rows × features, centred.
        values: the same rows with one number a column or pixel, which suits trees better.
        part_of_feature: for each feature, its index in `part_names`.
        originals: for each row, an id that its copies in other sets share.
        all_groups: the sets, with any margins and labelled rows as further sets.
        has_telling_bins: whether the encoder found values that follow the priors.
        has_further_signal: whether the features predict the margins or the labelled rows.
    """

    features: np.ndarray
    values: np.ndarray
    part_of_feature: np.ndarray
    part_names: list[str]
    set_ids: np.ndarray
    originals: np.ndarray
    priors: Priors
    all_groups: Priors
    has_telling_bins: bool
    has_further_signal: bool
