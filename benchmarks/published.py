"""Reads a folder of published tables, follows each refusal's flags, and checks the proportions.

python benchmarks/published.py FOLDER

The folder's expected.json gives each case's `rows`, `table` and `set_column`, and either the right
`priors` by set and class, or what a refusal must name, as `refuse_naming`. Nothing is trained.
"""

import json
import re
import shlex
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from mcmu_tf.cli.flags import parse
from mcmu_tf.errors import InputError
from mcmu_tf.io.examples import columns_of, load_tagged
from mcmu_tf.io.names import look_up
from mcmu_tf.io.schema import Schema
from mcmu_tf.io.totals.forms import read_supervision
from mcmu_tf.io.totals.grid import TotalsRequest
from mcmu_tf.main import Job
from mcmu_tf.options import Options
from mcmu_tf.supervision.description import describe, describe_classes

MOST_REMEDIES = 3


def read(flags):
    job, options = parse("", flags, (Job, Options))
    rows, sets = load_tagged(job.data, job.set_column, "set", options.encoding)
    request = TotalsRequest(rows.source, options.part(Schema), columns=columns_of(rows))
    return read_supervision(job.priors, sets, request)


def readings(flags, depth=0):
    """The supervision that each chain of printed remedies leads to, with the flags it adds."""
    try:
        yield read(flags), flags[3:]
    except InputError as error:
        for flag in re.findall(r"`(--[^`]+)`", str(error)) if depth < MOST_REMEDIES else ():
            yield from readings([*flags, *shlex.split(flag)], depth + 1)


def is_right(supervision, expected):
    priors, rows = supervision.priors, look_up(expected, supervision.priors.set_names)
    return len(rows) == len(expected) and all(
        set(shares) == set(priors.class_names)
        and np.allclose(
            supervision.sets.shares[rows[name]], [shares[c] for c in priors.class_names], atol=1e-3
        )
        for name, shares in expected.items()
    )


def outcome(folder, case):
    """What became of a case, and the message or notes that the user saw."""
    key = ",".join(np.atleast_1d(case["set_column"]))
    flags = [f"--data={folder / case['rows']}", f"--priors={folder / case['table']}"]
    flags.append(f"--set_column={key}")
    try:
        supervision = read(flags)
    except InputError as error:
        found = list(readings(flags))
        text = f"{error} [remedies that work: {[added for _, added in found]}]"
        if "priors" in case:
            works = any(is_right(each, case["priors"]) for each, _ in found)
            return "read by the printed flags" if works else "WRONGLY REFUSED", text
        is_named = case["refuse_naming"] in str(error)
        return "refused, naming the cause" if is_named else "REFUSED FOR ANOTHER CAUSE", text
    text = " ".join([*describe_classes(supervision), *describe(supervision)])
    if "priors" in case:
        return "read at once" if is_right(supervision, case["priors"]) else "MISREAD", text
    is_told = supervision.sets.noise.any() or case["refuse_naming"] in " ".join(
        supervision.totals.notes
    )
    return "read as uncertain, or without an empty class" if is_told else "MISREAD", text


def main(folder):
    tally = Counter()
    for name, case in json.loads((folder / "expected.json").read_text(encoding="utf-8")).items():
        result, text = outcome(folder, case)
        tally[result] += 1
        print(f"{name}: {result}\n    {text.replace(f'{folder}/', '')}")
    print(*(f"{count:3} {result}" for result, count in tally.most_common()), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
