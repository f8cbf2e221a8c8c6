"""The recipes worth trying on a problem. A setting that the user gave is always obeyed."""

import dataclasses
import math
from typing import Any

import keras
import numpy as np

from mcmu_tf.diagnostics.shift import Shift
from mcmu_tf.models.augment import shift_for
from mcmu_tf.models.networks import is_convolutional
from mcmu_tf.problem import Problem
from mcmu_tf.settings import Settings
from mcmu_tf.training import device
from mcmu_tf.training.recipe import Recipe, loss_class

_CHEAP = 2 * 10**7  # feature values in all; up to here, five folds take seconds


def candidates(problem: Problem, settings: Settings, shift: Shift) -> list[Recipe]:
    """In order of preference: a later recipe must score clearly better to be chosen."""
    models = _models(problem, settings.model)
    if settings.folds == 0:
        models = models[-1:]
    if settings.method != "auto":
        pairs = [(settings.method, model) for model in models]
    elif shift.matters:
        pairs = [("blend", model) for model in models] + [("projected_rcm", models[-1])]
    else:
        pairs = [("ccm" if model == "linear" else "projected_rcm", model) for model in models]
    return [_recipe(problem, settings, method, model) for method, model in pairs]


def default_folds(problem: Problem, recipes: list[Recipe]) -> int:
    is_light = all(recipe.model in ("linear", "small_mlp") for recipe in recipes)
    size = len(problem.x) * max(math.prod(problem.preprocessing.shape), 256)
    return 5 if is_light and size <= _CHEAP else 1


def _models(problem: Problem, model: str | keras.Model) -> list[Any]:
    shape = problem.preprocessing.shape
    if model == "paper":
        return ["resnet" if shape[2:] == (3,) else "mlp"]
    if model == "auto":
        return ["cnn"] if shift_for(shape) else ["linear", "small_mlp"]
    return [model]


def _recipe(problem: Problem, settings: Settings, method: str, model: str | keras.Model) -> Recipe:
    num_rows, is_image = len(problem.x), shift_for(problem.preprocessing.shape) > 0
    is_own = not isinstance(model, str)
    if is_image:
        batch_size, steps, least_epochs, most_epochs = 128, 3000, 8, 40
    else:
        batch_size, steps, least_epochs, most_epochs = 256, 1500, 3, 40
    batch_size = int(np.clip(2 ** round(math.log2(num_rows / 20)), 32, batch_size))
    learning_rate = 1e-3 if is_own else 3e-3 if is_image else 1e-2
    weight_decay = 0.0 if is_own else 1e-5
    if loss_class(method).needs_bags:
        batch_size, steps, most_epochs = (512, 1000, 40) if is_image else (4096, 300, 150)
        weight_decay = 0.0 if is_own else 1e-5 if is_image else _matching_decay(problem)
    elif model == "linear":
        batch_size, steps, most_epochs, weight_decay = 4 * batch_size, 300, 100, 1e-4
    if model == "linear" and not is_image:
        learning_rate = 3e-2
    batch_size = settings.batch_size or batch_size
    epochs = int(np.clip(round(steps * batch_size / num_rows), least_epochs, most_epochs))
    recipe = Recipe(
        method=method,
        model=model,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        schedule=settings.schedule,
        weight_decay=weight_decay,
        # A longer run does not warm up for longer: CCM would only memorise the sets.
        warmup_epochs=math.ceil(min(epochs, settings.epochs or epochs) / 5),
        dropout=0.0 if is_convolutional(model) else 0.1,
        augment="none"
        if settings.augment == "auto" and (is_own or model == "linear")
        else settings.augment,
        precision=_precision(settings.precision, model),
    )
    numbers = ("epochs", "learning_rate", "weight_decay", "warmup_epochs", "dropout")
    given = {name: value for name in numbers if (value := getattr(settings, name)) is not None}
    return dataclasses.replace(recipe, **given)


def _matching_decay(problem: Problem) -> float:
    """A penalty in proportion to what there is to explain, that eases as the sets grow in number."""
    priors = problem.priors
    signal = priors.rho @ (priors.theta**2 / priors.pi).sum(axis=1) - 1
    return float(0.3 * signal / np.count_nonzero(priors.sizes) ** 0.5 / 4)


def _precision(precision: str, model: str | keras.Model) -> str:
    if not isinstance(model, str):  # its layers already have their policies
        has_half = any(layer.compute_dtype == "float16" for layer in model.layers)
        return "mixed_float16" if has_half else "float32"
    return device.choose_precision(is_convolutional(model)) if precision == "auto" else precision
