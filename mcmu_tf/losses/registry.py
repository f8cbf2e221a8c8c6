"""The training methods. They are listed by name, so that `--help` need not load TensorFlow."""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcmu_tf.losses.base import SetLoss

#: Each method's loss, as "file:class" in this folder.
METHODS = {
    "rcm": "rcm:RCMLoss",
    "ccm": "ccm:CCMLoss",
    "projected_rcm": "projected:ProjectedRCMLoss",
    "guided_ccm": "guided:GuidedCCMLoss",
    "counts": "counts:CountsLoss",
    "prop": "proportion:PropLoss",
    "blend": "proportion:BlendLoss",
    "unbiased": "unbiased:UnbiasedLoss",
    "u_stop": "unbiased:UStopLoss",
    "u_correct": "unbiased:UCorrectLoss",
    "u_flood": "unbiased:UFloodLoss",
    "u_prr": "unbiased:UPRRLoss",
    "supervised": "ccm:CCMLoss",  # with each class as a set of its own, CCM is cross entropy
}


def loss_class(method: str) -> type["SetLoss"]:
    return pkgutil.resolve_name(f"mcmu_tf.losses.{METHODS[method]}")
