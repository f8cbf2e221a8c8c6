"""Says where a run of the command spends its time. It takes the command's own flags.

python benchmarks/stages.py --data=rows.csv --priors=priors.csv --output_dir=WORK_DIR
"""

import collections
import functools
import importlib
import sys
import time

STAGES = {
    "reading": ("problem", "Problem", "read"),
    "the check": ("diagnostics.verdict", "Diagnosis", "of"),
    "training": ("classifier", None, "search"),
    "the report": ("report.facts", "Facts", "gather"),
    "export": ("classifier", "MCMUClassifier", "export_into"),
}


def main() -> None:
    seconds, start = collections.Counter(), time.perf_counter()
    from mcmu_tf import cli
    from mcmu_tf.main import Job, Settings, train

    def timed(stage, function, *args, **kwargs):
        begun = time.perf_counter()
        result = function(*args, **kwargs)
        seconds[stage] += time.perf_counter() - begun
        return result

    def wrap(stage, function):
        return functools.wraps(function)(lambda *a, **k: timed(stage, function, *a, **k))

    seconds["start-up"] = time.perf_counter() - start
    for stage, (module, cls, name) in STAGES.items():
        owner = importlib.import_module(f"mcmu_tf.{module}")
        owner = getattr(owner, cls) if cls else owner
        setattr(owner, name, wrap(stage, getattr(owner, name)))
    train(*cli.parse("", sys.argv[1:], (Job, Settings)))
    seconds["the rest"] = time.perf_counter() - start - seconds.total()
    print("; ".join(f"{stage} {value:.1f} s" for stage, value in seconds.items()))


if __name__ == "__main__":
    main()
