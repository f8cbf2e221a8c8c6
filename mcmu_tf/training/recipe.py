"""One fully decided way to train."""

import dataclasses
import pkgutil

import keras
import numpy as np

from mcmu_tf.losses.base import SetLoss
from mcmu_tf.priors import Priors
from mcmu_tf.settings import METHODS


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The fields of `Settings` that concern one network, with nothing left to choose."""

    method: str
    model: str | keras.Model
    epochs: int
    batch_size: int
    learning_rate: float
    schedule: str
    weight_decay: float
    warmup_epochs: int
    dropout: float
    augment: str
    precision: str
    suffix: str = ""  # tells apart two recipes of one method and model

    @property
    def model_name(self) -> str:
        return self.model if isinstance(self.model, str) else "custom"

    @property
    def name(self) -> str:
        return f"{self.method}-{self.model_name}{self.suffix}"

    def build_loss(self, priors: Priors, set_ids: np.ndarray) -> SetLoss:
        loss = loss_class(self.method)
        options = {option: getattr(self, option) for option in loss.recipe_options}
        from_logits = True if isinstance(self.model, str) else None
        return loss(priors, set_ids, from_logits=from_logits, **options)


def loss_class(method: str) -> type[SetLoss]:
    return pkgutil.resolve_name(f"mcmu_tf.losses.{METHODS[method]}")
