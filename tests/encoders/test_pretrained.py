"""Pretrained encoders. Literal vectors are from transformers 5.27, in PyTorch and float32."""

import hashlib
import json
import shutil
import stat

import huggingface_hub.constants
import numpy as np
import polars as pl
import pytest
import tensorflow as tf
import tiny_encoders
from conftest import QUICK, THETA, blobs, photographs, problem_of, topics

from mcmu_tf import InputError, MCMUClassifier
from mcmu_tf.encoders.pretrained import choice, progress
from mcmu_tf.encoders.pretrained.hub import fetch
from mcmu_tf.encoders.pretrained.images import ImageEmbedder
from mcmu_tf.encoders.pretrained.subwords import Subwords
from mcmu_tf.encoders.pretrained.texts import TextEmbedder
from mcmu_tf.errors import UnavailableError
from mcmu_tf.storage import feature_cache
from mcmu_tf.storage.feature_cache import FOLDER_VARIABLE, FeatureCache, secret_of


def pattern(side):
    y, x = np.mgrid[:side, :side]
    return np.uint8([np.dstack([x * 255 // side, y * 255 // side, (x // 16 + y // 16) % 2 * 200])])


def assert_as_published(layer, examples, first_entries):
    np.testing.assert_allclose(layer(tf.constant(examples))[0, :6], first_entries, atol=1e-3)
    np.testing.assert_allclose(layer.encode(examples)[0, :6], first_entries, atol=0.015)


@pytest.fixture
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture(scope="module")
def bert(tiny_bert):
    return TextEmbedder.load(fetch(str(tiny_bert)))


def test_a_text_gets_the_publishers_vector_whatever_is_beside_it(bert):
    texts = ["The CAFÉ matching!", "", "goal " * 10**5, "спасибо"]
    assert_as_published(bert, texts, [0.012, 0.0703, 0.1754, 0.1135, -0.3014, 0.1889])
    np.testing.assert_allclose(bert.encode(texts), bert(tf.constant(texts)), atol=0.015)


def test_a_served_text_gets_its_own_vector_among_many_of_other_lengths(bert):
    texts = [" ".join(["good"] * (7 * number % 19)) for number in range(19)]
    alone = np.concatenate([bert(tf.constant([text])) for text in texts])
    served = tf.function(bert, [tf.TensorSpec([None], tf.string)], autograph=False)
    np.testing.assert_allclose(served(tf.constant(texts)), alone, atol=1e-5)
    assert served(tf.constant([], tf.string)).shape == (0, bert.width)


def test_an_image_of_another_size_gets_the_publishers_vector(photo_classifier):
    layer = photo_classifier.model_.layers[1]
    assert_as_published(layer, pattern(32), [0.3058, -0.0667, -0.14, 0.3839, 0.1458, -0.2818])


@pytest.mark.parametrize(
    ("name", "example", "first_entries"),
    [
        (choice.FOR_PHOTOGRAPHS, None, [-0.0345, 0.0461, -0.008, -0.06, -0.0071, -0.0318]),
        (
            choice.FOR_ENGLISH,
            "The café's naïve owner wasn't happy!",
            [-0.0381, 0.0405, 0.0247, 0.0423, -0.0317, 0.0103],
        ),
        (
            choice.FOR_OTHER_LANGUAGES,
            "这个产品很好用。Très bien, спасибо!",
            [-0.0897, -0.036, -0.0401, -0.0106, -0.0479, -0.0177],
        ),
    ],
    ids=["photographs", "english", "other_languages"],
)
def test_the_real_defaults_give_their_publishers_vectors(name, example, first_entries):
    try:
        checkpoint = fetch(name)
    except UnavailableError as error:
        pytest.skip(str(error))
    if example:
        assert_as_published(TextEmbedder.load(checkpoint), [example], first_entries)
    else:
        layer = ImageEmbedder.load(checkpoint, None, "encoder")
        assert_as_published(layer, pattern(224), first_entries)


def test_word_piece_takes_the_longest_pieces_or_gives_up_on_the_word(bert):
    pieces = list(tiny_encoders.word_piece()["model"]["vocab"])
    texts = ["Teams!好好", f"go\u200bal a1 {'a' * 101} [SEP]", "bank " * 99]
    short, odd, long = bert.subwords.tokens(tf.constant(texts)).to_list()
    assert " ".join(pieces[i] for i in short) == "[CLS] team ##s ! 好 好 [SEP]"
    assert " ".join(pieces[i] for i in odd[1:-1]) == "goal [UNK] [UNK] [UNK] s ##e ##p [UNK]"
    assert len(long) == 40 and long[-1] == short[-1]


def test_unigram_takes_the_pieces_of_the_best_score():
    pieces = [piece for piece, _ in tiny_encoders.unigram()["model"]["vocab"]]
    found = Subwords.of(tiny_encoders.unigram(), 20).tokens(tf.constant(["abc ab\ufb01 好xyz", ""]))
    assert [" ".join(pieces[i] for i in ids) for ids in found.to_list()] == [
        "<s> ▁a bc ▁ab <unk> ▁ 好 <unk> </s>",
        "<s> </s>",
    ]


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        (["gracias"] * 9, choice.FOR_ENGLISH),
        (["el vuelo salió tarde y nadie nos dijo nada"] * 3, choice.FOR_OTHER_LANGUAGES),
        (["很好"] * 3, choice.FOR_OTHER_LANGUAGES),
    ],
)
def test_the_default_suits_the_language(others, expected):
    english = ["the flight left late and nobody told us a thing"] * 9
    assert choice.default_for(pl.Series(english + others)) == expected


def test_photographs_are_learned_and_load_whole(photo_classifier, tmp_path):
    images, sets, labels = photographs()
    assert np.mean(photo_classifier.predict(images) == labels) > 0.9
    assert len(photo_classifier.estimate(images, sets, by=sets % 2)) == 6
    photo_classifier.save(tmp_path)
    found = MCMUClassifier.load(tmp_path).predict_proba(images)
    np.testing.assert_array_equal(found, photo_classifier.predict_proba(images))
    with pytest.raises(InputError, match="without scaling them"):
        photo_classifier.predict(images / 255)


def test_auto_takes_an_encoder_only_for_photographs(tiny_dinov2, monkeypatch):
    monkeypatch.setattr("mcmu_tf.encoders.photo.FOR_PHOTOGRAPHS", str(tiny_dinov2))
    images, sets, _ = photographs()
    noise = np.random.default_rng(0).integers(0, 256, images.shape, np.uint8)

    def is_pretrained(x, **options):
        return problem_of(
            x, sets, THETA, **{"image_size": 32} | options
        ).encoding.layout.has_embedding

    assert is_pretrained(images)
    assert not any(is_pretrained(x) for x in (noise, images[..., 0], images[:, :16]))
    assert not any(is_pretrained(images, model=model) for model in ("cnn", "paper"))
    assert not is_pretrained(images, encoder="none") and not is_pretrained(images, image_size=64)
    assert not is_pretrained(images[..., [0, 1, 2, 0]])


def test_an_example_is_encoded_once(bert, monkeypatch):
    sizes, batches = [], bert._batches

    def counted(ids, splits):
        sizes.append(len(splits) - 1)
        return batches(ids, splits)

    monkeypatch.setattr(TextEmbedder, "_batches", staticmethod(counted))
    first = bert.encode(["goals", "banks", "goals"])
    second = bert.encode(["teams", "banks", "goals"])
    assert sizes == [2, 1]
    np.testing.assert_array_equal(first[1:], second[1:])


def test_the_cache_is_private_bounded_and_unreadable_without_the_example(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.setattr(feature_cache, "_MOST_BYTES", 100_000)
    vectors = np.random.default_rng(0).normal(size=(2000, 64)).astype(np.float16)
    secrets, cache = [secret_of("a", b"%d" % n) for n in range(2000)], FeatureCache(64)
    for start in range(0, 2000, 40):
        cache.write(secrets[start:][:40], vectors[start:][:40])
    np.testing.assert_array_equal(FeatureCache(64).read(secrets[-40:]), vectors[-40:])
    assert np.isnan(cache.read([secrets[0], secret_of("b", b"1999")])).all()
    (file,) = (tmp_path / "cache").iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and file.stat().st_size < 130_000
    assert not any(known in file.read_bytes() for known in (vectors[-1, :4].tobytes(), secrets[-1]))


def test_a_damaged_cache_costs_only_time(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    (tmp_path / "features.sqlite").write_bytes(b"not a database" * 100)
    cache = FeatureCache(2)
    with pytest.warns(RuntimeWarning, match="Cannot use the cache") as caught:
        cache.write([b"a"], np.ones((1, 2), np.float16))
        assert np.isnan(cache.read([b"a"])).all()
    assert len(caught) == 1


def test_a_long_wait_is_announced_once(monkeypatch, capsys):
    clock = iter(range(0, 100, 2))
    monkeypatch.setattr(progress.time, "perf_counter", lambda: next(clock))
    with progress.Progress("text", "some/encoder").of(100, 100, to_come=200) as advance:
        for _ in range(4):
            advance(1, 1)
    assert capsys.readouterr().err.count("300 texts with some/encoder will take about 10 min") == 1


def test_offline_auto_says_so_once_and_uses_n_grams(offline):
    rows, sets, _ = topics()
    with pytest.warns(RuntimeWarning, match="Cannot download the encoder") as caught:
        problem = problem_of(rows[["review"]], sets, THETA)
    assert len(caught) == 1 and "n-grams" in problem.encoding.notes[0]


def test_an_encoder_that_cannot_be_used_is_one_clear_error(offline, tiny_bert, tiny_dinov2):
    texts, (images, sets, _) = list(topics()[0].review), photographs()
    for x, options, message in [
        (texts, {"encoder": "no/such-model"}, "Cannot download .* Check the name"),
        (texts, {"encoder": "../no such/folder/here"}, "neither a folder nor"),
        (texts, {"encoder": None}, "must be 'auto', 'none'"),
        (texts, {"encoder": tiny_dinov2}, "takes images, but the examples are texts"),
        (images, {"encoder": tiny_bert}, "takes texts, but the examples are images"),
        (images, {"encoder": tiny_dinov2, "model": "cnn"}, "cannot be convolved"),
        (blobs()[0], {"encoder": tiny_bert}, "has neither"),
    ]:
        with pytest.raises(InputError, match=message):
            MCMUClassifier(**QUICK | options).fit(x, sets, THETA)


@pytest.mark.parametrize(
    ("file", "contents", "message"),
    [
        ("model.safetensors", "cut short", "Cannot load the encoder"),
        ("model.safetensors", None, "Cannot load the encoder"),
        ("tokenizer.json", "{", "Cannot load the encoder"),
        ("config.json", json.dumps({"model_type": "gpt2"}), "not of a kind"),
        ("config.json", json.dumps({"model_type": "bert", "registered_name": "x"}), "not of a"),
    ],
)
def test_a_broken_folder_is_refused(tiny_bert, tmp_path, file, contents, message):
    folder = shutil.copytree(tiny_bert, tmp_path / "copy")
    (folder / file).unlink()
    if contents:
        (folder / file).write_text(contents)
    with pytest.raises(InputError, match=message):
        TextEmbedder.load(fetch(str(folder)))


def test_a_download_needs_no_network_again_and_is_held_to_its_checksum(
    offline, tiny_bert, tmp_path
):
    home = tmp_path / "hub/models--some--bert"
    weights = shutil.copytree(tiny_bert, home / "snapshots" / ("0" * 40)) / "model.safetensors"
    (home / "refs").mkdir()
    (home / "refs/main").write_text("0" * 40)
    blob = weights.rename(home / hashlib.sha256(weights.read_bytes()).hexdigest())
    weights.symlink_to(blob)
    assert fetch("some/bert").takes == "texts"
    blob.write_bytes(blob.read_bytes()[:-4] + bytes(4))
    with pytest.raises(InputError, match="is damaged"):
        fetch("some/bert")
