"""The largest problems that are taken on. Each limit is checked before what it would allocate."""

import dataclasses

from mcmu_tf.errors import InputError


@dataclasses.dataclass(frozen=True)
class Limit:
    most: int
    noun: str
    remedy: str

    def check(self, count: int, source: str) -> None:
        if count > self.most:
            raise InputError(
                f"Too many {self.noun} in {source}: {count:,}, where the limit is {self.most:,}. "
                f"{self.remedy}"
            )


CLASSES = Limit(2_000, "classes", "Merge rare classes, or check that sets are rows, not columns.")
SETS = Limit(2_000_000, "sets", "Merge sets, or check that the set column is not a row id.")
WEIGHTS = Limit(2**31 - 1, "weights (rows × classes)", "Train on a random part of the rows.")
PRIORS = Limit(10**8, "priors (sets × classes)", "Merge sets or classes.")
SUBGROUPS = Limit(10**6, "subgroups", "Group by fewer columns, and by none that is a row id.")
COLUMNS = Limit(5_000, "columns", "Remove some, or pass the numbers as an array.")
VALUES = Limit(2**22, "values an example", "Shrink the examples: images to 1,024 pixels a side.")
DENSE_VALUES = Limit(
    2**30, "values to make dense (rows × columns)", "Reduce it first, as with `TruncatedSVD`."
)


def check_priors(num_sets: int, num_classes: int, source: str) -> None:
    CLASSES.check(num_classes, source)
    SETS.check(num_sets, source)
    PRIORS.check(num_sets * num_classes, source)
