"""Writes the example files beside this script. The households in them are invented."""

from pathlib import Path

import numpy as np
import pandas as pd

CLASSES = np.array(["owns", "rents", "shares"])


def households(tenure: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    count = len(tenure)
    homes = np.array([[0.7, 0.2, 0.1], [0.15, 0.7, 0.15], [0.3, 0.2, 0.5]])[tenure]
    years_there = rng.gamma(2, np.array([5, 1.5, 0.6])[tenure])
    income = rng.lognormal(np.array([10.9, 10.4, 9.8])[tenure], 0.5).round(-2)
    return pd.DataFrame(
        {
            "id": rng.choice(900_000, count, replace=False) + 100_000,
            "age": rng.normal(np.array([54, 39, 27])[tenure], 10).clip(18, 95).astype(int),
            "income": pd.Series(income, dtype="Int64").mask(rng.random(count) < 0.08),
            "home": [rng.choice(["house", "flat", "room"], p=shares) for shares in homes],
            "has_car": np.where(rng.random(count) < np.array([0.9, 0.6, 0.3])[tenure], "yes", "no"),
            "moved_in": np.datetime64("2025-01-01") - (365 * years_there).astype(int),
        }
    )


def main() -> None:
    rng, folder = np.random.default_rng(0), Path(__file__).parent
    shares = rng.dirichlet([2, 1.6, 1], size=24)
    area = np.repeat(np.arange(24), rng.integers(50, 110, size=24))
    tenure = np.array([rng.choice(3, p=shares[index]) for index in area])
    names = pd.Series([f"{index + 1:03}" for index in area], name="area")
    households(tenure, rng).assign(area=names).to_csv(folder / "rows.csv", index=False)
    totals = pd.crosstab(names, CLASSES[tenure], margins=True, margins_name="Total")
    totals.to_csv(folder / "priors.csv")
    new = rng.choice(3, 400, p=np.bincount(tenure) / len(tenure))
    households(new, rng).assign(tenure=CLASSES[new]).to_csv(folder / "new.csv", index=False)


if __name__ == "__main__":
    main()
