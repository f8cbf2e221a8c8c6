"""Compares pretrained encoders with their publishers' code in PyTorch: features, then speed.

    python benchmarks/encoder_speed.py DATA_DIR [--encoders NAME ...] [--torch_python PYTHON]

The two take turns on the same fresh examples, so a busy machine slows both. Times are CPU seconds,
and leave out loading and a first, untimed round.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from mcmu_tf.cli.process import tune_process
from mcmu_tf.encoders.pretrained import choice
from mcmu_tf.encoders.pretrained.hub import fetch
from mcmu_tf.encoders.pretrained.images import ImageEmbedder
from mcmu_tf.encoders.pretrained.texts import TextEmbedder
from mcmu_tf.hardware import cpu_has_bfloat16
from mcmu_tf.io.folders import open_folder
from mcmu_tf.storage.feature_cache import FOLDER_VARIABLE

DEFAULTS = (choice.FOR_PHOTOGRAPHS, choice.FOR_ENGLISH, choice.FOR_OTHER_LANGUAGES)


def compare(name: str, args: argparse.Namespace, work: Path) -> None:
    checkpoint = fetch(name)
    if checkpoint.takes == "images":
        layer, settings = ImageEmbedder.load(checkpoint, None, "encoder"), ["", "0"]
        folder, size = open_folder(args.data / "photos/rows"), args.images
        examples = np.stack([folder.pixels(i) for i in range((1 + args.rounds) * size)])
        first = np.concatenate(list(layer.fit.each(examples.__getitem__, np.arange(8))))
    else:
        layer, size = TextEmbedder.load(checkpoint), args.texts
        settings = [layer.prefix, str(layer.subwords.most_tokens)]
        examples = pd.read_csv(args.data / "news/rows.csv").text.tolist()
        first = np.array(examples[:32], object)
    command = [args.torch_python, Path(__file__).with_name("pytorch_encoder.py"), name, *settings]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as torch:

        def by_torch(some: np.ndarray | list[str], dtype: str) -> float:
            file = work / ("images.npy" if checkpoint.takes == "images" else "texts.json")
            if checkpoint.takes == "images":
                np.save(file, some)
            else:
                file.write_text(json.dumps(list(some)))
            print(json.dumps([str(file), dtype]), file=torch.stdin)
            return float(torch.stdout.readline())

        by_torch(first, "float32")
        theirs = np.load(work / "vectors.npy")
        served, fast = (
            np.sum(v * theirs, axis=1).min() for v in (layer.call(first), layer.encode(first))
        )
        print(f"{name}: least cosine {served:.5f} as served, {fast:.5f} as trained on", flush=True)
        dtype, seconds = "bfloat16" if cpu_has_bfloat16() else "float32", []
        for turn in range(1 + args.rounds if args.rounds else 0):
            some, start = examples[turn * size :][:size], time.process_time()
            layer.encode(some)
            seconds.append((time.process_time() - start, by_torch(some, dtype)))
    if timed := seconds[1:]:
        ours, torchs = size / np.mean(timed, axis=0)
        ratios = ", ".join(f"{b / a:.2f}" for a, b in timed)
        print(f"  a second: ours {ours:.1f}, PyTorch {torchs:.1f}; ratios {ratios}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoders", nargs="+", default=DEFAULTS)
    parser.add_argument("--torch_python", default=sys.executable)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--images", type=int, default=64, help="in a round")
    parser.add_argument("--texts", type=int, default=1000, help="in a round")
    args = parser.parse_args()
    tune_process()
    with tempfile.TemporaryDirectory() as work:
        os.environ[FOLDER_VARIABLE] = work
        for name in args.encoders:
            compare(name, args, Path(work))


if __name__ == "__main__":
    main()
