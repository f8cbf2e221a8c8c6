"""Multi-class classification from multiple unlabeled sets, given their class proportions."""

from mcmu_tf import startup

# Importing the classes registers them with Keras, so that saved models load.
if not startup.is_starting_a_command():
    startup.import_tensorflow_quietly()
    from mcmu_tf.classifier import MCMUClassifier
    from mcmu_tf.errors import (
        DivergedError,
        InputError,
        UnreliableModelWarning,
        UnusualInputWarning,
    )
    from mcmu_tf.losses.ccm import CCMLoss
    from mcmu_tf.losses.rcm import RCMLoss
    from mcmu_tf.supervision.priors import Priors

__all__ = [
    "CCMLoss",
    "DivergedError",
    "InputError",
    "MCMUClassifier",
    "Priors",
    "RCMLoss",
    "UnreliableModelWarning",
    "UnusualInputWarning",
]
