"""A tiny ONNX text encoder, which embeds a text as the normalised mean of its words' vectors."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pytest

UNKNOWN_TOKEN = "[UNK]"
BERT_INPUT_NAMES = ("input_ids", "attention_mask", "token_type_ids")


def write_text_encoder(
    directory: Path,
    word_vectors: Mapping[str, Sequence[float]],
    input_names: Sequence[str] = BERT_INPUT_NAMES,
) -> str:
    """Write an encoder to `directory`, and return the value for the setting `text_encoder`.

    `word_vectors` is keyed by lower-case word. Every other word has the zero vector.
    """
    onnx = pytest.importorskip("onnx")  # Some macOS versions have no wheel.
    helper = onnx.helper
    directory.mkdir(parents=True, exist_ok=True)
    vectors = np.array(list(word_vectors.values()), np.float32)
    embeddings = np.vstack([np.zeros_like(vectors[:1]), vectors])
    output_shape = ["batch", "token", vectors.shape[1]]
    graph = helper.make_graph(
        [helper.make_node("Gather", ["embeddings", "input_ids"], ["last_hidden_state"])],
        "bag_of_words",
        [
            helper.make_tensor_value_info(name, onnx.TensorProto.INT64, ["batch", "token"])
            for name in input_names
        ],
        [helper.make_tensor_value_info("last_hidden_state", onnx.TensorProto.FLOAT, output_shape)],
        [onnx.numpy_helper.from_array(embeddings, "embeddings")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, directory / "model.onnx")
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "unk_token": UNKNOWN_TOKEN,
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: index for index, token in enumerate([UNKNOWN_TOKEN, *word_vectors])},
        },
    }
    (directory / "tokenizer.json").write_text(json.dumps(tokenizer))
    return str(directory)


def write_synonym_encoder(directory: Path, synonym_groups: Iterable[str]) -> str:
    """Write an encoder in which the words of a group are identical, and groups are orthogonal.

    Each of `synonym_groups` is a string of lower-case words, such as "quit stop".
    """
    groups = [group.split() for group in synonym_groups]
    basis = np.eye(len(groups))
    word_vectors = {word: basis[index] for index, words in enumerate(groups) for word in words}
    return write_text_encoder(directory, word_vectors)
