"""Multi-class classification from multiple unlabeled sets, given their class proportions."""

import os
import sys

# TensorFlow reads this once, on import. It leaves oneDNN off on some x86 processors, where
# convolutions then take twice as long.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

# Importing the classes registers them with Keras, so that saved models load. It also loads
# TensorFlow, which `python -m mcmu_tf.main --help` must not wait for.
if not (sys.argv[:1] == ["-m"] and "mcmu_tf." in sys.orig_argv[-len(sys.argv)]):
    from mcmu_tf.classifier import MCMUClassifier
    from mcmu_tf.errors import (
        DivergedError,
        InputError,
        UnreliableModelWarning,
        UnusualInputWarning,
    )
    from mcmu_tf.losses.ccm import CCMLoss
    from mcmu_tf.losses.rcm import RCMLoss
    from mcmu_tf.priors import Priors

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
