"""More tasks from the same data: other targets, other groups, and both kinds of shift."""

from pathlib import Path

import numpy as np
import pandas as pd


def write_regrouped_tasks(data: Path, out: Path) -> list[Path]:
    rng = np.random.default_rng(100)
    people = pd.read_csv(data / "census_tenure/rows.csv")
    area, industry = people.pop("group"), people.industry.fillna("none")
    married, works = people.marital == "married", people.industry.notna()
    degree, ages = people.education >= 9, pd.cut(people.age, [0, 35, 60, 200], labels=False)
    letters = np.load(data / "letter.npz")
    shapes, letter = pd.DataFrame(letters["x_train"]).add_prefix("f"), letters["y_train"] % 5
    tasks = {
        "married_by_area_2000": (people.drop(columns="marital"), married, area, 2000),
        "works_by_area": (people.drop(columns="industry"), works, area, None),
        "age_by_industry": (people.drop(columns=["age", "industry"]), ages, industry, None),
        "degree_by_area_and_age": (
            people.drop(columns="education"),
            degree,
            area + people.age.astype(str),
            None,
        ),
        "letter_label_shift": (shapes, letter, by_class(letter, 30, rng), None),
        "letter_covariate_shift": (shapes, letter, by_features(shapes, 100, rng), None),
    }
    return [write_task(out / name, *task, rng) for name, task in tasks.items()]


def by_class(labels: np.ndarray, num_sets: int, rng: np.random.Generator) -> np.ndarray:
    """A row's set depends on its class alone, as the paper assumes."""
    appeal = np.log(rng.dirichlet(np.full(labels.max() + 1, 2), num_sets)).T[labels]
    return np.argmax(appeal + rng.gumbel(size=appeal.shape), axis=1)


def by_features(rows: pd.DataFrame, num_sets: int, rng: np.random.Generator) -> np.ndarray:
    """A row's set depends on its features alone, as proportion matching assumes."""
    standard = ((rows - rows.mean()) / rows.std()).to_numpy()
    appeal = standard @ rng.normal(0, 0.5, (rows.shape[1], num_sets))
    return np.argmax(appeal + rng.gumbel(size=appeal.shape), axis=1)


def write_task(
    folder: Path,
    features: pd.DataFrame,
    labels: np.ndarray | pd.Series,
    sets: np.ndarray | pd.Series,
    most_rows: int | None,
    rng: np.random.Generator,
) -> Path:
    table = features.assign(group=sets, label=labels).sample(frac=1, random_state=rng)
    test, train = table[: len(table) // 5], table[len(table) // 5 :][:most_rows]
    folder.mkdir(parents=True, exist_ok=True)
    train.drop(columns="label").to_csv(folder / "rows.csv", index=False)
    pd.crosstab(train.group, train.label).to_csv(folder / "priors.csv")
    test.drop(columns="group").to_csv(folder / "test.csv", index=False)
    return folder
