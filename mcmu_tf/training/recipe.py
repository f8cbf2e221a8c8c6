"""One fully decided way to train."""

import dataclasses
from typing import Any

from mcmu_tf.losses.base import SetLoss
from mcmu_tf.losses.registry import loss_class
from mcmu_tf.networks.base import Network
from mcmu_tf.options import TrainingOptions
from mcmu_tf.supervision.supervision import Supervision


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The `TrainingOptions` for one network, with nothing left to choose."""

    method: str
    network: Network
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
    width: int = TrainingOptions.width
    bags: bool = TrainingOptions.bags
    xla: bool = TrainingOptions.xla
    scales_features: bool = False  # by how relevant the totals show each to be
    screens_features: bool = False  # scales them by how well each follows the priors
    suffix: str = ""  # tells apart two recipes of one method and model

    @property
    def has_prior(self) -> bool:
        """Whether the data chose how large its weights may be, which sets its confidence."""
        return self.scales_features or self.optimizer == "newton"

    @property
    def name(self) -> str:
        return f"{self.method}-{self.network.name}{self.suffix}"

    def description(self) -> dict[str, Any]:
        """JSON values that tell this recipe from any other, and are the same in every process."""
        # Leaving defaults out lets a checkpoint outlive the addition of a field.
        fields = {name: v for name, v in vars(self).items() if v != getattr(Recipe, name, None)}
        fields.pop("xla", None)  # which changes only the rounding
        fields["model"] = fields.pop("network").description
        return fields

    def build_loss(self, supervision: Supervision) -> SetLoss:
        loss = loss_class(self.method)
        options = {option: getattr(self, option) for option in loss.recipe_options}
        from_logits = True if self.network.is_built_in else None
        return loss.for_supervision(supervision, from_logits=from_logits, **options)
