"""Networks of dense layers, for tables and vectors."""

from mcmu_tf.networks.base import BuiltInNetwork

LINEAR = BuiltInNetwork(
    name="linear",
    body=lambda x, blocks, size: blocks.dense(x, []),
    is_linear=True,
    is_light=True,
    starts_at_zero=True,
)
SMALL_MLP = BuiltInNetwork(
    name="small_mlp",
    body=lambda x, blocks, size: blocks.dense(x, [128 if size.classes <= 8 else 256] * 2),
    is_light=True,
)
MLP = BuiltInNetwork(name="mlp", body=lambda x, blocks, size: blocks.dense(x, [300] * 4))
