"""One run of a grid: its flags, its training, and its result on disk."""

import dataclasses
import json
import math
import shlex
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import keras

from mcmu_tf.classifier import MCMUClassifier
from mcmu_tf.cli.flags import as_flagfile, find_preset, parse
from mcmu_tf.errors import DivergedError, InputError
from mcmu_tf.experiments.drawing import Drawing
from mcmu_tf.io.atomic import replacing
from mcmu_tf.options import Options
from mcmu_tf.storage.digest import digest_of

_PROBE_SHARE = 0.04
_OVERHEAD_SECONDS = 10  # drawing, checking and compiling


@dataclasses.dataclass(frozen=True)
class Experiment:
    drawing: Drawing
    options: Options
    file: Path  # named by the flags, so tables share a run, and other flags never find it

    @classmethod
    def of(
        cls, flags: Mapping[str, object], overrides: str, data_dir: str | None, folder: Path
    ) -> Self:
        """The protocol, then the method's own preset if it has one, `overrides` and `flags`."""
        presets = ("flags/paper.cfg", f"flags/paper_{flags['method']}.cfg")
        arguments = [f"--flagfile={preset}" for preset in presets if find_preset(preset)]
        try:
            arguments += shlex.split(overrides)
        except ValueError as error:
            raise InputError(f"Cannot split --overrides into flags: {error}.") from None
        arguments += [f"--{name}={value}" for name, value in flags.items()]
        drawing, options = parse("", arguments, (Drawing, Options))
        digest = digest_of([_changed(drawing), _changed(options)])
        file = folder / f"{drawing.dataset}-{drawing.matrix}-{options.method}-{digest}.json"
        options = options.without_default_encoder()
        if data_dir and (local := Path(data_dir, f"{drawing.dataset}.npz")).exists():
            drawing = dataclasses.replace(drawing, dataset=str(local))
        return cls(drawing, options, file)

    def result(self) -> dict[str, Any] | None:
        """None until it has run. Its "accuracy" is from 0 to 1, or None if it diverged."""
        try:
            result = json.loads(self.file.read_bytes())
        except (FileNotFoundError, ValueError):  # a copy from another machine may be cut short
            return None
        return result if isinstance(result, dict) and "accuracy" in result else None

    def train(self) -> None:
        start, flags = time.perf_counter(), as_flagfile(self.drawing, self.options).split("\n")
        classifier = MCMUClassifier(**vars(self.options), checkpoint_dir=self.file.parent)
        try:
            metrics = classifier.fit(**self.drawing.draw(self.options)).metrics_
            accuracy = metrics.get("mean_test_accuracy", metrics["test_accuracy"])
        except DivergedError as error:
            metrics, accuracy = {"error": str(error)}, None
        result = {"accuracy": accuracy, "seconds": time.perf_counter() - start, "flags": flags[:-1]}
        with replacing(self.file) as draft:
            draft.write_text(json.dumps(result | {"metrics": metrics}, indent=1), encoding="utf-8")
        classifier.discard_checkpoints()
        keras.backend.clear_session()

    def seconds_an_epoch(self) -> float:
        """With whole sets, as measured by a few steps on a small part of them."""
        options = dataclasses.replace(
            self.options, method="ccm", epochs=2, test_epochs=0, learning_rate=1e-4
        )
        whole = dataclasses.replace(self.drawing, set_share=1.0).draw(options)
        size = max(math.ceil(_PROBE_SHARE * len(whole["x"])), 1000)
        x, set_ids = whole["x"][:size], whole["set_ids"][:size]
        classifier = MCMUClassifier(**vars(options)).fit(x, set_ids, whole["priors"])
        return len(whole["x"]) / classifier.metrics_["examples_per_second"]

    def estimate(self, seconds_an_epoch: float) -> float:
        epochs = (self.options.epochs or 1) * self.drawing.set_share
        return _OVERHEAD_SECONDS + epochs * seconds_an_epoch


def _changed(options: Any) -> dict[str, Any]:
    """Only what is not the default, so that a new setting does not orphan old results."""
    defaults = vars(type(options)())
    return {name: v for name, v in vars(options).items() if v != defaults[name] and v != []}
