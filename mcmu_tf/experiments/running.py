"""Trains many runs, side by side if there are cores for it."""

import contextlib
import datetime
import os
from concurrent.futures.process import BrokenProcessPool

import joblib
import tensorflow as tf
from tqdm import tqdm

from mcmu_tf.cli.process import tune_process
from mcmu_tf.errors import InputError, UnavailableError
from mcmu_tf.experiments.experiment import Experiment
from mcmu_tf.hardware import has_gpu

_BYTES_A_JOB = 4 * 2**30


def likely_seconds(runs: list[Experiment]) -> list[tuple[Experiment, float]]:
    """The runs whose data can be had, each with the time that it would take alone."""
    paces = {}
    for dataset, run in {run.drawing.dataset: run for run in runs}.items():
        try:
            paces[dataset] = run.seconds_an_epoch()
        except UnavailableError as error:
            print(f"Leaving {dataset} as not run. {error}")
    seconds = [
        (run, run.estimate(paces[run.drawing.dataset]))
        for run in runs
        if run.drawing.dataset in paces
    ]
    total = datetime.timedelta(seconds=round(sum(each for _, each in seconds)))
    print(
        f"{len(seconds):,} run(s) to go, which will take about {total} (h:mm:ss) one at a time.",
        flush=True,
    )
    return seconds


def train_all(seconds: list[tuple[Experiment, float]], jobs: int | None) -> None:
    """These networks are too small to keep many threads busy, so a core to a run is faster."""
    jobs = max(1, min(jobs or _usual_jobs(), len(seconds)))
    threads = max(1, joblib.cpu_count() // jobs) if jobs > 1 else 0
    calls = (joblib.delayed(_train)(run, each, threads) for run, each in seconds)
    layout = "{percentage:3.0f}%|{bar:20}| {elapsed} gone, {remaining} to go {desc}"
    total = sum(each for _, each in seconds)
    with tqdm(total=total, bar_format=layout, disable=not total) as bar:
        try:
            finished = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)(calls)
            for number, estimate in enumerate(finished, 1):
                bar.set_description_str(f"({number} of {len(seconds)} done)")
                bar.update(min(estimate, bar.total - bar.n))
        except BrokenProcessPool:
            raise InputError(
                "A run's process was killed, perhaps for lack of memory. Run the command again "
                "with fewer --jobs. Finished runs are kept."
            ) from None


def _usual_jobs() -> int:
    if has_gpu() or not hasattr(os, "sysconf"):
        return 1
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(joblib.cpu_count(), memory // _BYTES_A_JOB)


def _train(run: Experiment, estimate: float, threads: int) -> float:
    if threads:  # in a process of its own
        tune_process()
        with contextlib.suppress(RuntimeError):  # an earlier run has set them
            tf.config.threading.set_intra_op_parallelism_threads(threads)
            tf.config.threading.set_inter_op_parallelism_threads(threads)
    if not run.result():  # another command may share the folder
        run.train()
    return estimate
