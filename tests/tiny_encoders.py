"""Encoders with a few random weights, in the files that their publishers would write."""

import json
import string

import numpy as np
from safetensors.numpy import save_file

WIDTH = 32
WORDS = ["goal", "match", "team", "bank", "shares", "profit", "the", "cafe", "好", "##ing", "##s"]
PIECES = {"▁": -2, "a": -3, "b": -3, "c": -3, "▁a": -4, "▁ab": -4.5, "bc": -1, "▁fi": -2, "好": -3}
SIZES = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2}


def word_piece():
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    vocabulary = [*special, *WORDS, *string.ascii_lowercase, "!"]
    vocabulary += [f"##{letter}" for letter in string.ascii_lowercase if letter != "s"]
    return {
        "added_tokens": [{"id": index, "content": name} for index, name in enumerate(special)],
        "normalizer": {"lowercase": True, "strip_accents": None, "handle_chinese_chars": True},
        "model": {
            "continuing_subword_prefix": "##",
            "vocab": {piece: index for index, piece in enumerate(vocabulary)},
        },
    }


def unigram():
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    return {
        "added_tokens": [{"id": index, "content": name} for index, name in enumerate(special)],
        "model": {"unk_id": 3, "vocab": [*([name, 0] for name in special), *PIECES.items()]},
    }


def write_bert(folder):
    size = len(word_piece()["model"]["vocab"])
    shapes = {
        "embeddings.word_embeddings.weight": (size, WIDTH),
        "embeddings.position_embeddings.weight": (40, WIDTH),
        "embeddings.token_type_embeddings.weight": (2, WIDTH),
    }
    layers = {"embeddings.LayerNorm": (), "pooler.dense": (WIDTH,)}
    for block in ("encoder.layer.0", "encoder.layer.1"):
        dense = ["attention.self.query", "attention.self.key", "attention.self.value"]
        dense += ["attention.output.dense", "intermediate.dense", "output.dense"]
        layers |= {f"{block}.{name}": (WIDTH,) for name in dense}
        layers |= {f"{block}.{name}output.LayerNorm": () for name in ("attention.", "")}
    config = {"model_type": "bert", "vocab_size": size, "intermediate_size": WIDTH}
    config |= {"max_position_embeddings": 40, **SIZES}
    return _write(folder, shapes, layers, config=config, tokenizer=word_piece())


def write_dinov2(folder):
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.mask_token": (1, WIDTH),
        "embeddings.position_embeddings": (1, 1 + 7 * 7, WIDTH),
    }
    layers = {"embeddings.patch_embeddings.projection": (3, 8, 8), "layernorm": ()}
    for block in ("encoder.layer.0", "encoder.layer.1"):
        dense = [f"attention.attention.{name}" for name in ("query", "key", "value")]
        dense += ["attention.output.dense", "mlp.fc1", "mlp.fc2"]
        layers |= {f"{block}.{name}": (WIDTH,) for name in dense}
        layers |= {f"{block}.norm{number}": () for number in (1, 2)}
        shapes |= {f"{block}.layer_scale{number}.lambda1": (WIDTH,) for number in (1, 2)}
    config = {"model_type": "dinov2", "image_size": 56, "patch_size": 8, "mlp_ratio": 1, **SIZES}
    config |= {"layerscale_value": 1.0, "use_swiglu_ffn": False}
    config |= {"hidden_dropout_prob": 0.0, "drop_path_rate": 0.0}
    scaling = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4]}
    return _write(folder, shapes, layers, config=config, preprocessor_config=scaling)


def _write(folder, shapes, layers, **files):
    """`layers` has the shape of each layer's input; a norm has none."""
    rng = np.random.RandomState(0)  # whose numbers never change
    weights = {name: rng.normal(0, 0.5, shape) for name, shape in shapes.items()}
    for name, shape in layers.items():
        weights[f"{name}.weight"] = rng.normal(not shape, 0.15, (WIDTH, *shape))
        weights[f"{name}.bias"] = rng.normal(0, 0.1, WIDTH)
    folder.mkdir(exist_ok=True)
    save_file({name: np.float32(w) for name, w in weights.items()}, folder / "model.safetensors")
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents))
    return folder
