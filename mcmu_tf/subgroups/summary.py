"""An estimate in plain words."""

import polars as pl

from mcmu_tf.subgroups.table import FIXED, NARROW_BOUNDS, UNSETTLED, WIDE_INTERVAL

_MOST_LINES = 40


def subgroup_names(table: pl.DataFrame) -> list[str]:
    """For each line of an estimate. The columns before `class` name its subgroup."""
    columns = table[:, : table.get_column_index("class")].cast(pl.String).fill_null("(empty)")
    return [", ".join(values) for values in columns.iter_rows()]


def verdicts(table: pl.DataFrame) -> list[str]:
    """Sentences on how much the totals settle."""
    fixed, unsettled = ((table["finding"] == each).sum() for each in (FIXED, UNSETTLED))
    sentences = []
    if fixed:
        sentences.append(
            f"The totals alone fix {fixed:,} of the {len(table):,} shares to within "
            f"{100 * NARROW_BOUNDS:.0f} points."
        )
    if unsettled:
        sentences.append(
            f"The totals cannot settle {unsettled:,} of the {len(table):,} shares: their intervals "
            f"are over {100 * WIDE_INTERVAL:.0f} points wide. Sets that differ more in these "
            "subgroups would help."
        )
    compared = table.drop_nulls("difference")
    if unclear := ((compared["difference_low"] <= 0) & (compared["difference_high"] >= 0)).sum():
        sentences.append(
            f"For {unclear:,} of the {len(compared):,} differences between subgroups, the totals "
            "cannot even say which way they go."
        )
    if fixed < len(table):
        sentences.append(
            "The bounds assume only that the totals describe these very rows. The intervals also "
            "assume that a subgroup behaves much alike in all sets, which totals cannot prove."
        )
    return sentences


def as_text(table: pl.DataFrame) -> str:
    """The first lines as a table in percent, and then the verdicts."""
    shown = table.head(_MOST_LINES)
    lines = [["subgroup", "class", "share", "90% interval", "bounds", "finding"]] + [
        [name[:40], line["class"][:30], f"{line['share']:.1%}"]
        + [f"{line[a]:.0%} to {line[b]:.0%}" for a, b in (("low", "high"), ("least", "most"))]
        + [line["finding"]]
        for name, line in zip(subgroup_names(shown), shown.iter_rows(named=True), strict=True)
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    texts = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    more = [f"and {len(table) - len(shown):,} more lines."] if len(shown) < len(table) else []
    return "\n".join([*texts, *more, "", *verdicts(table)])
