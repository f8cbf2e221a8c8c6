"""How predictions compare with true labels, where there are any."""

import dataclasses
from typing import Self

import numpy as np
import scipy.special

_BINS = 10


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """
    Attributes:
        nll: the mean negative log-probability of the true class.
        confusion: k×k counts; a row for each true class, a column for each predicted one.
        reliability: (mean confidence, accuracy, rows) in each occupied tenth of confidence.
    """

    accuracy: float
    nll: float
    confusion: np.ndarray
    reliability: list[tuple[float, float, int]]

    @classmethod
    def of(cls, logits: np.ndarray, labels: np.ndarray) -> Self:
        log_p = scipy.special.log_softmax(logits.astype(np.float64), axis=1)
        predicted, confidence = log_p.argmax(axis=1), np.exp(log_p.max(axis=1))
        confusion = np.zeros((logits.shape[1],) * 2, int)
        np.add.at(confusion, (labels, predicted), 1)
        is_right, bins = predicted == labels, np.minimum(confidence * _BINS, _BINS - 1).astype(int)
        reliability = [
            (float(confidence[rows].mean()), float(is_right[rows].mean()), int(rows.sum()))
            for rows in (bins == index for index in np.unique(bins))
        ]
        nll = -log_p[np.arange(len(labels)), labels].mean()
        return cls(float(is_right.mean()), float(nll), confusion, reliability)
