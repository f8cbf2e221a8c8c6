"""The recipes worth trying on a problem. A setting that the user gave is always obeyed."""

import dataclasses
import math
from typing import Any

import keras
import numpy as np

from mcmu_tf.diagnostics.shift import Shift
from mcmu_tf.errors import InputError
from mcmu_tf.models.cnn import CNNS
from mcmu_tf.models.networks import is_convolutional
from mcmu_tf.priors import Priors
from mcmu_tf.problem import Problem
from mcmu_tf.settings import Settings
from mcmu_tf.training import device
from mcmu_tf.training.recipe import Recipe, loss_class

_CHEAP = 2 * 10**7  # feature values in all; up to here, five folds take seconds


@dataclasses.dataclass(frozen=True)
class _Pace:
    """The default run aims at `steps` steps, within its bounds on epochs."""

    batch_size: int
    learning_rate: float
    steps: int
    least_epochs: int = 3
    most_epochs: int = 40
    least_warmup: int = 0  # shifted images are slow to be memorised, so CCM can go on longer
    weight_decay: float = 1e-5
    ridge: float = 0.0  # further decay, for objectives that see only one row of numbers a set


_IMAGES = _Pace(256, 8e-3, steps=2000, least_epochs=9, least_warmup=4)
_IMAGE_BAGS = _Pace(512, 3e-3, steps=1000, least_epochs=8)
_VECTORS = _Pace(256, 1e-2, steps=1500)
_VECTOR_BAGS = _Pace(4096, 1e-2, steps=300, most_epochs=200, ridge=0.3)
_LINEAR = _Pace(1024, 3e-2, steps=500, weight_decay=1e-4)
_LINEAR_BAGS = _Pace(4096, 1e-1, steps=300, most_epochs=200, ridge=0.15)


def candidates(problem: Problem, settings: Settings, shift: Shift) -> list[Recipe]:
    """In order of preference: a later recipe must score clearly better to be chosen."""
    models = _models(problem, settings.model)
    if settings.folds == 0:
        models = models[-1:]
    # Without shifts, a row is memorised within a few visits, so CCM has to be left behind.
    has_views = problem.encoding.layout.can_shift and settings.augment != "none"
    by_rows = "guided_ccm" if has_views and isinstance(settings.model, str) else "projected_rcm"
    if settings.method != "auto":
        pairs = [(settings.method, model) for model in models]
    elif shift.matters:
        pairs = [("blend", model) for model in models] + [(by_rows, models[-1])]
    else:
        pairs = [("ccm" if model == "linear" else by_rows, model) for model in models]
    return [_recipe(problem, settings, method, model) for method, model in pairs]


def short_then_long(
    problem: Problem, settings: Settings, recipes: list[Recipe]
) -> list[list[Recipe]]:
    """Two rounds: every recipe for at most its default epochs, then those that asked for more."""
    default_length = dataclasses.replace(settings, epochs=None)
    short, long = [], []
    for recipe in recipes:
        usual = _recipe(problem, default_length, recipe.method, recipe.model)
        if recipe.epochs > usual.epochs:
            long.append(recipe)
            recipe = dataclasses.replace(usual, suffix="-short")
        short.append(recipe)
    return [short, long] if long else [short]


def default_folds(problem: Problem, recipes: list[Recipe]) -> int:
    is_light = all(recipe.model in ("linear", "small_mlp") for recipe in recipes)
    size = len(problem.x) * max(math.prod(problem.encoding.layout.shape), 256)
    return 5 if is_light and size <= _CHEAP else 1


def _models(problem: Problem, model: str | keras.Model) -> list[Any]:
    layout = problem.encoding.layout
    if model == "paper":
        return ["resnet" if layout.shape[2:] == (3,) else "mlp"]
    if model == "auto":
        return ["cnn"] if layout.can_shift else ["linear", "small_mlp"]
    return [model]


def _recipe(problem: Problem, settings: Settings, method: str, model: str | keras.Model) -> Recipe:
    num_rows, is_own = len(problem.x), not isinstance(model, str)
    matches_proportions = loss_class(method).needs_bags
    if problem.encoding.layout.can_shift:
        pace = _IMAGE_BAGS if matches_proportions else _IMAGES
    elif model == "linear":
        pace = _LINEAR_BAGS if matches_proportions else _LINEAR
    else:
        pace = _VECTOR_BAGS if matches_proportions else _VECTORS

    batch_size = pace.batch_size
    if not matches_proportions:  # small data still needs some twenty steps an epoch
        batch_size = int(np.clip(2 ** round(math.log2(num_rows / 20)), 32, batch_size))
    batch_size = settings.batch_size or batch_size
    epochs = round(pace.steps * min(batch_size, num_rows) / num_rows)
    epochs = int(np.clip(epochs, pace.least_epochs, pace.most_epochs))
    # A longer run does not warm up for longer: CCM would only memorise the sets.
    span = min(epochs, settings.epochs or epochs)
    weight_decay = pace.weight_decay + pace.ridge * _ridge_unit(problem.priors)
    is_plain = settings.augment == "auto" and (is_own or model == "linear")
    recipe = Recipe(
        method=method,
        model=model,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=1e-3 if is_own else pace.learning_rate,
        schedule=settings.schedule,
        weight_decay=0.0 if is_own else weight_decay,
        warmup_epochs=max(math.ceil(span / 5), min(pace.least_warmup, span * 2 // 3)),
        dropout=0.0 if is_convolutional(model) else 0.1,
        augment="none" if is_plain else settings.augment,
        precision=_precision(settings.precision, model),
        optimizer=_optimizer(settings.optimizer, model, matches_proportions),
        width=settings.width,
        bags=settings.bags,
    )
    numbers = ("epochs", "learning_rate", "weight_decay", "warmup_epochs", "dropout")
    given = {name: value for name in numbers if (value := getattr(settings, name)) is not None}
    return dataclasses.replace(recipe, **given)


def _ridge_unit(priors: Priors) -> float:
    """Grows with how much the priors vary, which is all there is to fit; eases with more sets."""
    variation = priors.rho @ (priors.theta**2 / priors.pi).sum(axis=1) - 1
    return float(variation / np.sqrt(np.count_nonzero(priors.sizes)))


def _optimizer(optimizer: str, model: str | keras.Model, matches_proportions: bool) -> str:
    if optimizer == "auto":
        return "muon" if model in CNNS and not matches_proportions else "adam"
    if optimizer == "muon" and not isinstance(model, str):
        raise InputError("Our Muon needs batch norm after each hidden kernel. Use adam for yours.")
    return optimizer


def _precision(precision: str, model: str | keras.Model) -> str:
    if not isinstance(model, str):  # its layers already have their policies
        has_half = any(layer.compute_dtype == "float16" for layer in model.layers)
        return "mixed_float16" if has_half else "float32"
    return device.choose_precision(is_convolutional(model)) if precision == "auto" else precision
