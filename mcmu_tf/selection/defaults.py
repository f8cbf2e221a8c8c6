"""Fills in, from the data, the training options that the user left open."""

import dataclasses
import math

import numpy as np

from mcmu_tf.encoders.layout import Layout
from mcmu_tf.errors import InputError
from mcmu_tf.losses.registry import loss_class
from mcmu_tf.networks.base import Network
from mcmu_tf.options import TrainingOptions
from mcmu_tf.supervision.priors import Priors
from mcmu_tf.training import device
from mcmu_tf.training.prior import MOST_REGRESSED_FEATURES
from mcmu_tf.training.problem import Problem
from mcmu_tf.training.recipe import Recipe
from mcmu_tf.training.tabulated import suits_newton


@dataclasses.dataclass(frozen=True)
class _Defaults:
    """The default run aims at `steps` steps, within its bounds on epochs."""

    batch_size: int
    learning_rate: float
    steps: int
    least_epochs: int = 3
    most_epochs: int = 40
    least_warmup: int = 0  # shifted images are slow to be memorised, so CCM can go on longer
    weight_decay: float = 1e-5
    ridge: float = 0.0  # further decay, for objectives that see only one row of numbers a set


# The second of each pair is for methods that match proportions, and so need bags of rows.
_IMAGES = _Defaults(256, 8e-3, steps=2000, least_epochs=9, least_warmup=4)
_IMAGE_BAGS = _Defaults(512, 3e-3, steps=1000, least_epochs=8)
_VECTORS = _Defaults(256, 1e-2, steps=1500)
_VECTOR_BAGS = _Defaults(4096, 1e-2, steps=300, most_epochs=200, ridge=0.3)
_LINEAR = _Defaults(1024, 3e-2, steps=500, weight_decay=1e-4)
_LINEAR_BAGS = _Defaults(4096, 1e-1, steps=300, most_epochs=200, ridge=0.15)
# A likelihood of the totals learns most from whole sets, so its batch is all the rows that fit.
_LINEAR_WHOLE = _Defaults(2**16, 1e-1, steps=120, most_epochs=120)
_MOST_VALUES_IN_A_BATCH = 2**24


def recipe_for(problem: Problem, options: TrainingOptions, method: str, network: Network) -> Recipe:
    num_rows, layout, loss = len(problem.x), problem.encoding.layout, loss_class(method)
    needs_bags = loss.needs_bags
    has_prior = loss.is_likelihood_of_totals and network.is_linear and not layout.is_image
    if has_prior:
        width = max(math.prod(layout.shape), problem.priors.num_classes)
        most = min(_LINEAR_WHOLE.batch_size, max(_MOST_VALUES_IN_A_BATCH // width, 1024))
        defaults = dataclasses.replace(_LINEAR_WHOLE, batch_size=most)
    elif layout.can_shift:
        defaults = _IMAGE_BAGS if needs_bags else _IMAGES
    elif network.is_linear:
        defaults = _LINEAR_BAGS if needs_bags else _LINEAR
    else:
        defaults = _VECTOR_BAGS if needs_bags else _VECTORS

    batch_size = defaults.batch_size
    if not needs_bags:  # small data still needs some twenty steps an epoch
        batch_size = int(np.clip(2 ** round(math.log2(num_rows / 20)), 32, batch_size))
    batch_size = options.batch_size or batch_size
    epochs = round(defaults.steps * min(batch_size, num_rows) / num_rows)
    epochs = int(np.clip(epochs, defaults.least_epochs, defaults.most_epochs))
    # A longer run does not warm up for longer: CCM would only memorise the sets.
    span = min(epochs, options.epochs or epochs)
    weight_decay = defaults.weight_decay + defaults.ridge * _ridge_unit(problem.priors)
    if has_prior:  # the loss is a mean over the rows, and the prior counts once for all of them
        weight_decay = problem.weight_prior.least_precision / num_rows
    is_plain = options.augment == "auto" and (network.is_linear or not network.is_built_in)
    recipe = Recipe(
        method=method,
        network=network,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=defaults.learning_rate if network.is_built_in else 1e-3,
        schedule=options.schedule,
        weight_decay=weight_decay if network.is_built_in else 0.0,
        warmup_epochs=max(math.ceil(span / 5), min(defaults.least_warmup, span * 2 // 3)),
        dropout=0.0 if network.is_convolutional else 0.1,
        augment="none" if is_plain else options.augment,
        precision=network.fixed_precision or _precision(options.precision, network),
        optimizer=_optimizer(options.optimizer, network, needs_bags),
        width=options.width,
        bags=options.bags,
        xla=options.xla,
        scales_features=has_prior,
        screens_features=network.is_light and not has_prior and _is_wide(layout),
    )
    numbers = ("epochs", "learning_rate", "weight_decay", "warmup_epochs", "dropout")
    given = {name: value for name in numbers if (value := getattr(options, name)) is not None}
    is_left_open = not (given or options.batch_size) and options.optimizer == "auto"
    if has_prior and is_left_open and recipe.augment == "none" and suits_newton(problem):
        return dataclasses.replace(recipe, optimizer="newton", scales_features=False)
    return dataclasses.replace(recipe, **given)


def _is_wide(layout: Layout) -> bool:
    is_plain = not (layout.is_image or layout.has_embedding)
    return is_plain and math.prod(layout.shape) > MOST_REGRESSED_FEATURES


def _ridge_unit(priors: Priors) -> float:
    """Grows with how much the priors vary, which is all there is to fit; eases with more sets."""
    variation = priors.rho @ (priors.theta**2 / priors.pi).sum(axis=1) - 1
    return float(variation / np.sqrt(np.count_nonzero(priors.sizes)))


def _optimizer(optimizer: str, network: Network, needs_bags: bool) -> str:
    if optimizer == "auto":
        return "muon" if network.prefers_muon and not needs_bags else "adam"
    if optimizer == "muon" and not network.is_built_in:
        raise InputError("Our Muon needs batch norm after each hidden kernel. Use adam for yours.")
    return optimizer


def _precision(precision: str, network: Network) -> str:
    return device.choose_precision(network.is_light) if precision == "auto" else precision
