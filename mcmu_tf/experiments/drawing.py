"""Turns a labelled data set into unlabeled sets, in any of the paper's settings."""

import dataclasses
from typing import Any

from mcmu_tf.errors import InputError
from mcmu_tf.options import Options, option

MATRICES = ("symmetric", "asymmetric", "random")


@dataclasses.dataclass(frozen=True)
class Drawing:
    dataset: str = option(
        "digits", "Without --data, what to draw sets from: digits, a TFDS name or an .npz."
    )
    matrix: str = option("asymmetric", "The drawn sets' priors.", choices=MATRICES)
    num_sets: int | None = option(
        None, "Sets to draw; by default, one for each class.", int, least=2
    )
    set_share: float = option(1.0, "Train on this share of each drawn set.", float, least=1e-6)
    prior_noise: float = option(0.0, "Move the stated priors this far to uniform.", float, below=1)
    order_noise: float = option(0.0, "Disturb the order of each set's stated priors.", float)
    hold_back: bool = option(
        False, "To tune by: test on a fifth of the training examples, kept out of the sets.", bool
    )

    def draw(self, options: Options) -> dict[str, Any]:
        """The arguments of `fit`. The sets depend on the seed, and not on the method or noise."""
        import numpy as np

        from mcmu_tf import limits
        from mcmu_tf.encoders.image import USUAL_SIDE
        from mcmu_tf.encoders.image_layers import FitImages
        from mcmu_tf.experiments.labelled import load_labelled
        from mcmu_tf.experiments.matrices import draw_sets, part_of_each_set, prior_matrix
        from mcmu_tf.experiments.noise import blurred, disordered
        from mcmu_tf.supervision.priors import Priors

        if self.set_share > 1:
            raise InputError(f"--set_share is a share, at most 1: {self.set_share}")
        side = options.image_size or USUAL_SIDE
        resize = FitImages((side, side, 3))
        data = load_labelled(self.dataset, lambda image: resize.call(image[None])[0])
        data = data.without_its_test_split() if self.hold_back else data
        classes, rng = np.array(data.class_names), np.random.default_rng(options.seed)
        num_sets = self.num_sets or len(classes)
        if num_sets > len(data.y_train):
            raise InputError(f"--num_sets is more than the {len(data.y_train):,} examples.")
        limits.check_priors(num_sets, len(classes), self.dataset)

        theta = prior_matrix(self.matrix, num_sets, len(classes), rng)
        rows, set_ids, theta = draw_sets(data.y_train, theta, rng)
        if self.order_noise:
            theta = disordered(theta, self.order_noise, rng)
        theta = blurred(theta, self.prior_noise)
        kept = part_of_each_set(set_ids, self.set_share)
        rows, set_ids = rows[kept], set_ids[kept]

        priors = Priors.from_set_ids(theta, set_ids, class_names=data.class_names)
        problem = {"x": data.x_train[rows], "set_ids": set_ids, "priors": priors}
        problem["sets_are_drawn"] = True
        if options.method == "supervised":
            problem["labels"] = classes[data.y_train[rows]]
        return problem | {"test_data": (data.x_test, classes[data.y_test])}
