"""Trains on two logical CPUs, which must be set up first in a process, and saves what came of it.

python tests/two_devices.py RESULT.npz
"""

import sys

import tensorflow as tf

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

import keras  # noqa: E402
import numpy as np  # noqa: E402
from conftest import THETA, blobs, problem_of  # noqa: E402

from mcmu_tf import CCMLoss, MCMUClassifier, RCMLoss  # noqa: E402
from mcmu_tf.losses.targets import Targets  # noqa: E402
from mcmu_tf.networks.registry import find_network  # noqa: E402
from mcmu_tf.training.batches import Batch  # noqa: E402
from mcmu_tf.training.cluster import find_cluster  # noqa: E402
from mcmu_tf.training.recipe import Recipe  # noqa: E402
from mcmu_tf.training.steps import Steps  # noqa: E402
from mcmu_tf.training.trainer import Trainer  # noqa: E402

X, SETS, LABELS = blobs()
# Sets of 150, 150, 150 and 1 rows, and batches that two replicas cannot share equally.
X, SETS, LABELS = (
    a[(SETS < 3) | (np.arange(600) == np.argmax(SETS == 3))] for a in (X, SETS, LABELS)
)
found = {}


def by_our_loop(method, model, distribute):
    cluster = find_cluster(distribute)
    recipe = Recipe(
        method, find_network(model), 3, 45, 0.003, "constant", 0.01, 1, 0.0, "none", "float32"
    )
    trainer = Trainer(problem_of(X, SETS, THETA), recipe, len(X), 0, cluster)
    run = trainer.start(np.arange(len(X), dtype=np.int32), seed=0)
    trainer.train(run, until_epoch=3)
    found[f"{method}-{distribute}"] = trainer.logits(run, X)
    if method == "projected_rcm":
        found[f"tables-{distribute}"] = cluster.strategy.experimental_local_results(
            trainer.loss.weights
        )


def by_keras_fit(distribute):
    strategy = find_cluster(distribute).strategy
    with strategy.scope():
        model = keras.Sequential(
            [keras.Input((5,)), keras.layers.Dense(3, kernel_initializer="zeros")]
        )
        loss = RCMLoss(THETA, SETS, warmup_epochs=1)
        model.compile(keras.optimizers.SGD(0.1), loss)
    model.fit(X[:440], loss.targets[:440], batch_size=44, epochs=3, shuffle=False, verbose=0)
    found[f"fit-{distribute}"] = strategy.experimental_local_results(loss.weights)
    return model


for distribute in ("off", "auto"):
    by_our_loop("projected_rcm", "small_mlp", distribute)
    by_our_loop("blend", "linear", distribute)
    by_our_loop("u_prr", "linear", distribute)
    options = {"model": "linear", "folds": 0, "epochs": 5, "distribute": distribute}
    halves = np.arange(len(X)) % 2
    found[f"counts-{distribute}"] = (
        MCMUClassifier(**options)
        .fit(
            X,
            SETS,
            THETA,
            sample_weight=1.5 + halves,
            margins=[(halves, [THETA[:3].mean(axis=0)] * 2)],
            labelled_data=(X[:9], LABELS[:9]),
        )
        .predict_proba(X)
    )
    model = by_keras_fit(distribute)

outside = RCMLoss(THETA, SETS)
with find_cluster("auto").strategy.scope():
    model.compile("sgd", outside)
try:
    model.fit(X, outside.targets, verbose=0)
except ValueError as error:
    found["outside"] = str(error)

images = np.uint8(
    np.random.default_rng(0).integers(0, 100, (len(X), 14, 14)) + 70 * LABELS[:, None, None]
)
found["cnn"] = MCMUClassifier(epochs=6).fit(images, SETS, THETA).predict(images) == LABELS
with find_cluster("auto").strategy.scope():
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(3, dtype="mixed_float16")])
    recipe = Recipe(
        "ccm", find_network("linear"), 1, 2, 0.01, "constant", 0.0, 0, 0.0, "none", "mixed_float16"
    )
    steps = Steps(model, CCMLoss(THETA, SETS), recipe, 1, jit_compile=False)
    model.set_weights([np.zeros((5, 3)), np.zeros(3)])
# Only the second replica's row is large enough for its gradient to overflow.
targets = Targets(tf.constant([[0, 0]]), tf.constant([[0, 1]]))
steps.run(Batch(tf.constant([[[1e-3] * 5, [1e3] * 5]]), targets))
found["after_overflow"] = model.get_weights()[0]

half = MCMUClassifier(model="small_mlp", epochs=5, folds=0, precision="mixed_float16")
found["float16"] = half.fit(X, SETS, THETA).predict(X) == LABELS
np.savez(sys.argv[1], **found)
