"""How predictions compare with true labels, where there are any."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.special
from sklearn.metrics import roc_auc_score

_BINS = 10


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """
    Attributes:
        nll: the mean negative log-probability of the true class.
        confusion: k×k counts; a row for each true class, a column for each predicted one.
        reliability: (mean confidence, accuracy, rows) in each occupied tenth of confidence.
        auc: each class against the rest, averaged; None if the labels are all of one class.
    """

    accuracy: float
    nll: float
    confusion: np.ndarray
    reliability: list[tuple[float, float, int]]
    auc: float | None = None

    @classmethod
    def of(cls, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> Self:
        log_p = scipy.special.log_softmax(logits.astype(np.float64), axis=1)
        predicted, confidence = log_p.argmax(axis=1), np.exp(log_p.max(axis=1))
        counts = np.ones(len(labels), int) if weights is None else weights / weights.mean()
        confusion = np.zeros((logits.shape[1],) * 2, counts.dtype)
        np.add.at(confusion, (labels, predicted), counts)
        is_right, bins = predicted == labels, np.minimum(confidence * _BINS, _BINS - 1).astype(int)

        def mean(values: np.ndarray, rows: Any = slice(None)) -> float:
            return float(np.average(values[rows], weights=counts[rows]))

        reliability = [
            (mean(confidence, rows), mean(is_right, rows), round(counts[rows].sum()))
            for rows in (bins == index for index in np.unique(bins[counts > 0]))
        ]
        nll = -mean(log_p[np.arange(len(labels)), labels])
        return cls(mean(is_right), nll, confusion, reliability, _auc(log_p, labels, counts))

    @property
    def majority_rate(self) -> float:
        """The accuracy of always answering the commonest true class."""
        return float(self.confusion.sum(axis=1).max() / self.confusion.sum())

    @property
    def precision(self) -> list[float | None]:
        """The share of each class's predictions that were right; None if it had none."""
        return self._right_out_of(self.confusion.sum(axis=0))

    @property
    def recall(self) -> list[float | None]:
        """The share of each class's rows that were found; None if it has none."""
        return self._right_out_of(self.confusion.sum(axis=1))

    def to_metrics(self, class_names: Sequence[str]) -> dict[str, Any]:
        return {
            "test_accuracy": self.accuracy,
            "test_majority_rate": self.majority_rate,
            "test_nll": self.nll,
            "test_auc": self.auc,
            "test_precision": dict(zip(class_names, self.precision, strict=True)),
            "test_recall": dict(zip(class_names, self.recall, strict=True)),
        }

    def _right_out_of(self, totals: np.ndarray) -> list[float | None]:
        pairs = zip(self.confusion.diagonal(), totals, strict=True)
        return [float(right / total) if total else None for right, total in pairs]


def _auc(log_p: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float | None:
    if len(present := np.unique(labels[weights > 0])) < 2:
        return None
    return float(
        np.mean([roc_auc_score(labels == j, log_p[:, j], sample_weight=weights) for j in present])
    )
