"""The publisher's own implementation of an encoder, for encoder_speed.py to call.

It needs only torch, transformers and pillow. Each line of input names a JSON file of texts or an
.npy file of images, and a dtype. It saves their vectors beside that file, and prints its seconds.
"""

import functools
import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image

NAME, PREFIX, MOST_TOKENS = sys.argv[1], sys.argv[2], int(sys.argv[3])


@functools.cache
def model(dtype: str) -> torch.nn.Module:
    return transformers.AutoModel.from_pretrained(NAME, dtype=getattr(torch, dtype)).eval()


@functools.cache
def tokenizer() -> transformers.PreTrainedTokenizerBase:
    return transformers.AutoTokenizer.from_pretrained(NAME)


def of_texts(texts: list[str], dtype: str) -> np.ndarray:
    """In batches of 32, sorted by length, as sentence-transformers does."""
    ids = tokenizer()(
        [PREFIX + t for t in texts], truncation=True, max_length=MOST_TOKENS
    ).input_ids
    order, parts = np.argsort([len(each) for each in ids]), []
    for start in range(0, len(ids), 32):
        rows = [ids[i] for i in order[start : start + 32]]
        batch = tokenizer().pad({"input_ids": rows}, return_tensors="pt")
        tokens = model(dtype)(**batch).last_hidden_state.float()
        parts.append((tokens * batch.attention_mask[..., None]).sum(1))
    return torch.cat(parts).numpy()[order.argsort()]


def of_images(images: np.ndarray, dtype: str) -> np.ndarray:
    scaling = json.loads(Path(hf_hub_download(NAME, "preprocessor_config.json")).read_text())
    parts = []
    for start in range(0, len(images), 8):
        large = [Image.fromarray(i).resize((224, 224), Image.BICUBIC) for i in images[start:][:8]]
        scaled = (np.float32(large) / 255 - scaling["image_mean"]) / scaling["image_std"]
        pixels = torch.tensor(scaled, dtype=getattr(torch, dtype)).permute(0, 3, 1, 2)
        parts.append(model(dtype)(pixels).last_hidden_state[:, 0].float())
    return torch.cat(parts).numpy()


for line in sys.stdin:
    file, dtype = json.loads(line)
    start = time.process_time()
    with torch.inference_mode():
        if file.endswith(".npy"):
            vectors = of_images(np.load(file), dtype)
        else:
            vectors = of_texts(json.loads(Path(file).read_text()), dtype)
    seconds = time.process_time() - start
    np.save(Path(file).with_name("vectors.npy"), vectors / np.linalg.norm(vectors, axis=1)[:, None])
    print(seconds, flush=True)
