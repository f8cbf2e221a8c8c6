"""What misstated priors cost CCM even with endless data and classes that never overlap.

    python benchmarks/noisy_priors.py DATA_DIR/mnist.npz

For the sets of Tables 4 and 5, finds the output that minimises CCM's loss on each class, and
counts the classes that it names correctly. Nothing is trained.
"""

import sys

import numpy as np

from mcmu_tf.experiments.matrices import draw_sets, prior_matrix
from mcmu_tf.experiments.noise import blurred, disordered

RATE, TRIALS, STEPS = 0.7, 100, 3000


def classes_kept(true: np.ndarray, stated: np.ndarray) -> int:
    """Both are m×k priors of equal sets. A column of `outputs` is fitted to each class by EM."""
    actual, assumed = true / true.sum(axis=0), stated / stated.sum(axis=0)  # p(set | class)
    outputs = np.ones((true.shape[1],) * 2)
    for _ in range(STEPS):
        outputs *= assumed.T @ (actual / (assumed @ outputs))
    return int(np.sum(outputs.argmax(axis=0) == np.arange(len(outputs))))


def main() -> None:
    labels = np.load(sys.argv[1])["y_train"]
    kept: dict[str, list[int]] = {"random noise": [], "order disturbance": []}
    for trial in range(TRIALS):
        rng = np.random.default_rng(trial)
        _, _, theta = draw_sets(labels, prior_matrix("random", 10, 10, rng), rng)
        kept["random noise"].append(classes_kept(theta, blurred(theta, RATE)))
        kept["order disturbance"].append(classes_kept(theta, disordered(theta, RATE, rng)))
    for noise, counts in kept.items():
        spread = f"{np.mean(counts):.1f} ± {np.std(counts, ddof=1):.1f}"
        print(f"{noise}: {counts[0]} of 10 classes in trial 0, and {spread} over {TRIALS} trials")


if __name__ == "__main__":
    main()
