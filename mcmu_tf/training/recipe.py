"""One fully decided way to train."""

import dataclasses
import pkgutil
import re
from typing import Any

import keras
import numpy as np

from mcmu_tf.losses.base import SetLoss
from mcmu_tf.priors import Priors
from mcmu_tf.settings import METHODS, Settings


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
    optimizer: str = "adam"
    width: int = Settings.width
    bags: bool = Settings.bags
    suffix: str = ""  # tells apart two recipes of one method and model

    @property
    def model_name(self) -> str:
        return self.model if isinstance(self.model, str) else "custom"

    @property
    def name(self) -> str:
        return self.name_with(self.model_name)

    def name_with(self, model_name: str) -> str:
        return f"{self.method}-{model_name}{self.suffix}"

    def description(self) -> dict[str, Any]:
        """JSON values that tell this recipe from any other, and are the same in every process."""
        # Leaving defaults out lets a checkpoint outlive the addition of a field.
        fields = {name: v for name, v in vars(self).items() if v != getattr(Recipe, name, None)}
        if not isinstance(self.model, str):
            # Keras numbers its layers' names as they are made, and ties them together by address.
            fields["model"] = re.sub(r'_\d+"|"shared_object_id": \d+', '"', self.model.to_json())
        return fields

    def build_loss(self, priors: Priors, set_ids: np.ndarray) -> SetLoss:
        loss = loss_class(self.method)
        options = {option: getattr(self, option) for option in loss.recipe_options}
        from_logits = True if isinstance(self.model, str) else None
        return loss(priors, set_ids, from_logits=from_logits, **options)


def loss_class(method: str) -> type[SetLoss]:
    return pkgutil.resolve_name(f"mcmu_tf.losses.{METHODS[method]}")
