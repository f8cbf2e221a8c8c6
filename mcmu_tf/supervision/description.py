"""Says how the weights and totals were taken, wherever that was worked out from the data."""

from mcmu_tf.supervision.supervision import Supervision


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
