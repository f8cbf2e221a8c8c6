"""The built-in networks. They are listed by name, so that `--help` need not load TensorFlow."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcmu_tf.networks.base import Network

#: Each network's `Network`, as "file:name" in this folder.
NETWORKS = {
    "linear": "dense:LINEAR",
    "small_mlp": "dense:SMALL_MLP",
    "mlp": "dense:MLP",
    "cnn": "cnn:CNN",
    "deep_cnn": "cnn:DEEP_CNN",
    "resnet": "resnet:RESNET",
}


def find_network(model: Any) -> "Network":
    """The built-in network of this name, or a user's Keras model in the same form."""
    if isinstance(model, str):
        return pkgutil.resolve_name(f"mcmu_tf.networks.{NETWORKS[model]}")
    return pkgutil.resolve_name("mcmu_tf.networks.own:OwnNetwork").of(model)


def named_network(model: Any) -> "Network | None":
    """What the option `model` names, or None if it leaves the choice to the data."""
    return None if model in ("auto", "paper") else find_network(model)
