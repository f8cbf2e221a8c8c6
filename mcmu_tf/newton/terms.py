"""The parts of the likelihood: one for each grouping, and one for labelled rows.

A row's class is drawn from softmax(xW + u + v). Here u ~ N(0, T) is its group's own effect, and
v ~ N(0, λ²) is that of its kind of row within the group. Near the current fit, a group's counts are

    N(Σ w·p,  V + V·T·V + λ²·Σ w(w − 1)·H² + any error in the totals),   where V = Σ w·H,

with Student's tails. `losses/counts.py` is a cheaper form of this, for any network and size.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from mcmu_tf.newton.algebra import class_covariances, slopes_of_counts, softmax

DEGREES_OF_FREEDOM = 8.0
GRAIN = 1 / 12  # the variance of rounding to a whole count, which keeps tiny groups finite
USUAL_EFFECT = 0.2  # the spread of an effect on the logits, before the data speak

_KIND_PSEUDO_GROUPS = 10  # how firmly λ is held to that


class Rows(NamedTuple):
    """Weights are in rows' worth of evidence."""

    x: np.ndarray  # n×d features, of which the last is always 1
    weights: np.ndarray
    repeats: np.ndarray  # how often each person's class is counted, in the same unit


class Groups(NamedTuple):
    """As in a `Grouping`."""

    ids: np.ndarray
    shares: np.ndarray
    noise: np.ndarray
    members: np.ndarray  # in all, whether or not they are among the rows


class Quadratic(NamedTuple):
    """A log-likelihood near the current weights: its gradient and expected negative Hessian."""

    gradient: np.ndarray
    curvature: np.ndarray


def labelled_term(
    x: np.ndarray, labels: np.ndarray, weights: np.ndarray, basis: np.ndarray
) -> Quadratic:
    p, free = softmax(x @ weights @ basis), range(len(basis))
    errors, covariances = np.eye(p.shape[1])[labels] - p, class_covariances(p, basis)
    blocks = [[x.T @ (covariances[:, a, b, None] * x) for b in free] for a in free]
    curvature = np.transpose(blocks, (2, 0, 3, 1)).reshape(weights.size, -1)
    return Quadratic((x.T @ errors @ basis.T).ravel(), curvature)


class GroupingTerm:
    """Each pass calls `linearise`, and then `learn` with the step that the weights took.

    Attributes:
        ids: each row's group, among those that have rows.
        effects: m×f; the part of each estimate of u that is in the p that `linearise` is given.
        loss: the negative log-likelihood for a row's worth of evidence, less a constant.
    """

    def __init__(
        self, rows: Rows, groups: Groups, basis: np.ndarray, usual_effect: float, part: float = 0
    ) -> None:
        self._part = part
        used, self.ids = np.unique(groups.ids, return_inverse=True)
        self._rows, self._basis, self._usual_variance = rows, basis, usual_effect**2
        self._members = scipy.sparse.csr_array((rows.weights, (self.ids, np.arange(len(self.ids)))))
        self._sizes = self._members.sum(axis=1)[:, None]
        self._coverage = np.minimum(self._sizes / groups.members[used, None], 1)[..., None]
        self._repeats = (self._members @ rows.repeats)[:, None] / self._sizes
        self.counts = self._sizes * groups.shares[used]
        errors = self._sizes**2 * groups.noise[used] + GRAIN * self._repeats**2
        self._of_totals = (basis * errors[:, None]) @ basis.T
        self.effects, self.loss = np.zeros((len(used), len(basis))), np.nan
        self._effect_variance = usual_effect**2 * np.eye(len(basis))  # T
        self._kind_variance = usual_effect**2  # λ²
        self._trust = np.ones((len(used), 1, 1))  # Student's tails lower it for an odd group

    def linearise(self, p: np.ndarray, covariances: np.ndarray) -> Quadratic:
        predicted = self._members @ p
        self._slopes = slopes_of_counts(self._members, covariances, self._rows.x)
        self._by_effect = by_effect = self._slopes[:, -len(self._basis) :]  # V
        self._by_kinds = self._summed_squares(covariances)
        self._inverse = np.linalg.inv(
            self._by_chance(covariances, predicted.sum(axis=0) / predicted.sum())
            + by_effect @ self._effect_variance @ by_effect
            + self._kind_variance * self._by_kinds
            + self._of_totals
        )
        # What the errors would be without the groups' effects, which are estimated afresh.
        errors = (self.counts - predicted) @ self._basis.T
        self._errors = errors[..., None] + by_effect @ self.effects[..., None]
        pulls, self._whitened = self._inverse @ self._errors, self._slopes @ self._inverse
        through_mean = (self._slopes @ (self._trust * pulls)).sum(axis=0).ravel()
        curvature = np.tensordot(self._trust * self._whitened, self._slopes, ([0, 2], [0, 2]))
        return Quadratic(through_mean + self._through_variance(p, pulls), curvature)

    def learn(self, step: np.ndarray, uncertainty: np.ndarray, stride: float) -> None:
        """Moves the effects by `stride` of their way, and updates T and λ².

        Each variance is multiplied by the squares seen over those expected, allowing for the
        weights' `uncertainty` (restricted maximum likelihood; Breslow and Clayton, 1993).
        """
        free, by_effect = len(self._basis), self._by_effect
        absorbed = np.tensordot(self._whitened, uncertainty, (1, 0)) @ self._whitened
        expected = self._inverse - self._trust * absorbed
        errors = self._errors - (step @ self._slopes)[..., None]
        pulls = self._inverse @ errors
        distances = errors.mT @ pulls
        self._trust = (DEGREES_OF_FREEDOM + free) / (DEGREES_OF_FREEDOM + distances)
        misfit = (DEGREES_OF_FREEDOM + free) * np.log1p(distances / DEGREES_OF_FREEDOM).sum()
        self.loss = (misfit - np.linalg.slogdet(self._inverse)[1].sum()) / (2 * self._sizes.sum())

        change = self._part * (self._effect_variance @ by_effect @ pulls)[..., 0] - self.effects
        reach = np.abs(change).max(axis=1, keepdims=True)
        self.effects += change * stride / np.maximum(stride * reach, 1)

        seen = self._trust * pulls * pulls.mT
        self._update_effect_variance(
            (by_effect @ seen @ by_effect).sum(axis=0),
            (by_effect @ expected @ by_effect).sum(axis=0),
        )
        squares = self._kind_variance**2 * np.sum(seen * self._by_kinds)
        freedom = self._kind_variance * np.sum(expected * self._by_kinds)
        imagined = _KIND_PSEUDO_GROUPS * self._usual_variance
        self._kind_variance = (squares + imagined) / (freedom + _KIND_PSEUDO_GROUPS)

    def _update_effect_variance(self, seen: np.ndarray, expected: np.ndarray) -> None:
        """One imagined group, with the same variance for every class, keeps T from collapsing."""
        root, identity = np.linalg.cholesky(self._effect_variance), np.eye(len(seen))
        squares, freedom = root.T @ seen @ root, root.T @ expected @ root
        even = (np.trace(root @ squares @ root.T) + self._usual_variance) / (np.trace(freedom) + 1)
        values, vectors = np.linalg.eigh(freedom + identity)
        factor = root @ (vectors / np.sqrt(values)) @ vectors.T
        self._effect_variance = factor @ (squares + even * np.linalg.inv(root.T @ root)) @ factor.T

    def _by_chance(self, covariances: np.ndarray, pi: np.ndarray) -> np.ndarray:
        """From the draw of the classes. Members who are not among the rows could be anyone."""
        of_rows = self._sum(self._rows.repeats, covariances)
        of_one = class_covariances(pi[None], self._basis)
        of_anyone = (self._sizes * self._repeats)[..., None] * of_one
        return self._coverage * of_rows + (1 - self._coverage) * of_anyone

    def _summed_squares(self, covariances: np.ndarray) -> np.ndarray:
        others = self._rows.weights - self._rows.repeats  # who share a person's kind and group
        shared = np.flatnonzero(others > 0)
        return self._sum(others[shared], covariances[shared] @ covariances[shared], shared)

    def _sum(
        self, factors: np.ndarray, matrices: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        members, free = self._members if rows is None else self._members[:, rows], len(self._basis)
        sums = members @ (factors[:, None] * matrices.reshape(-1, free**2))
        return sums.reshape(-1, free, free)

    def _through_variance(self, p: np.ndarray, pulls: np.ndarray) -> np.ndarray:
        """Counts that vary less than chance would have them show that p should be surer."""
        rows, basis = self._rows, self._basis
        by_variance = self._coverage * (self._trust * pulls * pulls.mT - self._inverse) / 2
        by_h = (basis.T @ by_variance @ basis).astype(p.dtype)[self.ids]
        by_p = np.einsum("nii->ni", by_h) - 2 * np.einsum("nij,nj->ni", by_h, p)
        by_logits = p * (by_p - np.einsum("ni,ni->n", by_p, p)[:, None])
        by_logits *= (rows.weights * rows.repeats)[:, None]
        return (rows.x.T @ by_logits @ basis.T).ravel()
