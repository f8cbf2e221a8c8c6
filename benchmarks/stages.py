"""Says where a run of the command spends its time. It takes the command's own flags.

python benchmarks/stages.py --data=rows.csv --priors=priors.csv --output_dir=WORK_DIR
"""

import collections
import functools
import importlib
import os
import sys
import time

STAGES = {
    "reading": ("workflow.prepare", None, "read_problem"),
    "the check": ("workflow.prepare", None, "check_problem"),
    "training": ("workflow.fit", None, "search"),
    "the report": ("report.facts", "Facts", "gather"),
    "export": ("classifier", "MCMUClassifier", "export_into"),
}


def main() -> None:
    seconds, start = collections.Counter(), time.perf_counter()
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # as the commands do
    from mcmu_tf.cli.flags import parse
    from mcmu_tf.cli.process import tune_process
    from mcmu_tf.main import Job, Options, train

    def timed(stage, function, *args, **kwargs):
        begun = time.perf_counter()
        result = function(*args, **kwargs)
        seconds[stage] += time.perf_counter() - begun
        return result

    def wrap(stage, function):
        return functools.wraps(function)(lambda *a, **k: timed(stage, function, *a, **k))

    tune_process()
    seconds["start-up"] = time.perf_counter() - start
    for stage, (module, cls, name) in STAGES.items():
        owner = importlib.import_module(f"mcmu_tf.{module}")
        owner = getattr(owner, cls) if cls else owner
        setattr(owner, name, wrap(stage, getattr(owner, name)))
    train(*parse("", sys.argv[1:], (Job, Options)))
    seconds["the rest"] = time.perf_counter() - start - seconds.total()
    print("; ".join(f"{stage} {value:.1f} s" for stage, value in seconds.items()))


if __name__ == "__main__":
    main()
