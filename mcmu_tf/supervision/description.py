"""Says how the classes, weights and totals were taken."""

import numpy as np

from mcmu_tf.supervision.supervision import Supervision

_MOST_CLASSES_SHOWN = 20


def describe_classes(supervision: Supervision) -> list[str]:
    """What was read from the priors, so that a user sees at once if it is not what was meant."""
    priors = supervision.priors
    shares = [f"{name!r} {pi:.1%}" for name, pi in zip(priors.class_names, priors.pi, strict=True)]
    more = len(shares) - _MOST_CLASSES_SHOWN
    listed = ", ".join(shares[:_MOST_CLASSES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
    unused = priors.num_sets - np.count_nonzero(priors.sizes)
    return [
        f"Classes, with their shares of the rows: {listed}.",
        f"Of the {priors.num_sets:,} sets in the priors, {unused:,} have no rows and go unused."
        if unused
        else f"All {priors.num_sets:,} sets in the priors have rows, so 0 go unused.",
        *filter(None, [*supervision.totals.notes, supervision.totals.skipped]),
    ]


def describe(supervision: Supervision) -> list[str]:
    sets, sizes, notes = supervision.sets, supervision.priors.sizes, []
    if supervision.has_counts:
        notes.append(f"The weights are taken for counts of {sizes.sum():,.0f} people in all.")
    elif supervision.weights is not None:
        notes.append(
            f"The weights are taken for survey weights, which leave the {len(sets.ids):,} rows "
            f"with the evidence of {sizes.sum():,.0f}. Row counts below are in that unit. If they "
            "are counts of people instead, say so with `weight_kind`."
        )
    if uncertain := int(sets.noise[sizes > 0].any(axis=1).sum()):
        notes.append(f"The totals of {uncertain:,} set(s) are noisy, rounded or partly hidden.")
    if (sets.coverage < 1).any():
        share = sizes.sum() / (sizes / sets.coverage).sum()
        notes.append(f"The rows are taken for a {share:.1%} sample of those that the totals count.")
    if supervision.margins:
        groups = sum(len(margin.shares) for margin in supervision.margins)
        notes.append(f"Also fitting the totals of {groups:,} groups in the margins.")
    if supervision.labelled:
        notes.append(f"Also training on {len(supervision.labelled.labels):,} labelled rows.")
    return notes
