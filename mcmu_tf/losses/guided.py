"""CCM, guided by what the network made of each row in earlier epochs."""

import keras
import tensorflow as tf

from mcmu_tf.losses.projected import ProjectedRCMLoss

_GUIDANCE = 0.3


@keras.saving.register_keras_serializable("mcmu_tf")
class GuidedCCMLoss(ProjectedRCMLoss):
    """CCM throughout, plus a little of projected RCM after the warm-up.

    Stored weights alone lag behind a network that is still improving, and lock its mistakes in.
    CCM alone memorises the sets. Beside CCM, the weights hold augmented views of a row together.
    """

    momentum = 0.5

    def _after_warm_up(self, ccm: tf.Tensor, rcm: tf.Tensor) -> tf.Tensor:
        return ccm + _GUIDANCE * rcm
