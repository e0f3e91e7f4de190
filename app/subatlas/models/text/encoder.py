"""A pretrained sentence encoder on ONNX Runtime, and the sections of the build step `encoder`.

The snapshot holds the encoder's files, so a server needs neither the model hub nor a directory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import Floats, Indices, Mask, normalize_rows
from subatlas.runtime import disable_onnx_telemetry
from subatlas.snapshot.reader import SectionReader
from subatlas.snapshot.schema import SUBREDDIT, Axes, Section, StoredModel

Pooling = Literal["mean", "cls", "max", "last"]
TextHashes = NDArray[np.uint64]

MAX_TOKEN_COUNT = 64
"""A text is truncated to this many tokens, which bounds the time to encode it."""
OUTPUT_NAMES = ("sentence_embedding", "last_hidden_state", "token_embeddings")
"""The model outputs that hold embeddings, by descending preference."""
INPUT_DTYPES = {"tensor(int64)": np.int64, "tensor(int32)": np.int32, "tensor(float)": np.float32}
ONNX_LOG_LEVEL_FATAL = 4
UNKNOWN_TOKENS = {"[UNK]", "<unk>"}
MIN_CHARACTERS_PER_TOKEN = 3
"""A tokenizer splits random letters into shorter tokens than this, on average."""


class EncoderConfig(StoredModel, frozen=True):
    """How a model is applied, as its Sentence Transformers configuration files state."""

    pooling: Pooling = "mean"
    query_prefix: str = ""
    document_prefix: str = ""


@dataclass(frozen=True)
class EncoderFiles(Section, name="encoder.files"):
    """The bytes of the ONNX model and of its `tokenizer.json`."""

    model: Annotated[NDArray[np.uint8], Axes(None)]
    tokenizer: Annotated[NDArray[np.uint8], Axes(None)]
    config: EncoderConfig
    source: str
    """`ID@COMMIT` on the Hugging Face Hub, or "directory"."""


@dataclass(frozen=True)
class TextVectors(Section, name="encoder"):
    """The embedding of each subreddit's name and description."""

    vectors: Annotated[NDArray[np.float16], Axes(SUBREDDIT, None)]
    """Unit rows, or zero for a subreddit that is not encoded. Compute with `get_vectors`."""
    text_hashes: Annotated[TextHashes, Axes(SUBREDDIT)]
    """The hash of the text that each row encodes, or 0 if it is not encoded."""
    described_mask: Annotated[Mask | None, Axes(SUBREDDIT)] = None
    """True where the text includes a description. Absent if the data has none."""
    tombstones_applied: int = 0
    """The number of tombstones that had been applied to the descriptions."""

    @property
    def encoded_mask(self) -> Mask:
        return np.asarray(self.text_hashes != 0)

    def get_vectors(self, rows: Indices | Mask | slice | list[int] | int) -> Floats:
        """Return the vectors of `rows` as float32, since NumPy has no fast float16 arithmetic."""
        return np.asarray(self.vectors[rows], np.float32)


class TextEncoder:
    """Embeds texts with the model in `files`. It is thread-safe, and each call uses one core."""

    def __init__(self, files: EncoderFiles) -> None:
        disable_onnx_telemetry()
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = ONNX_LOG_LEVEL_FATAL  # Errors are raised as well as logged.
        self._session = onnxruntime.InferenceSession(
            files.model.tobytes(), options, providers=["CPUExecutionProvider"]
        )
        self._input_dtypes = {
            node.name: INPUT_DTYPES[node.type] for node in self._session.get_inputs()
        }
        output_names = [node.name for node in self._session.get_outputs()]
        self._output_name = next(filter(output_names.__contains__, OUTPUT_NAMES), output_names[0])
        self._tokenizer = Tokenizer.from_str(files.tokenizer.tobytes().decode()).compile()
        self._truncation = Truncation(max_length=MAX_TOKEN_COUNT)
        self.config = files.config

    @cached_property
    def dimension_count(self) -> int:
        return len(self._embed_text("a"))

    def encode(self, texts: Sequence[str]) -> Floats:
        """Embed `texts` as documents. Returns unit rows, of shape (len(texts), dimension_count)."""
        # One text at a time: a quantised model scales its activations over the whole batch, so a
        # vector would otherwise depend on the other texts.
        vectors = np.empty((len(texts), self.dimension_count), np.float32)
        for row, text in enumerate(texts):
            vectors[row] = self._embed_text(self.config.document_prefix + text)
        return normalize_rows(vectors)

    def encode_query(self, text: str) -> Floats:
        """Embed `text` as a search query. Returns a unit vector of shape (dimension_count,)."""
        vector: Floats = normalize_rows(self._embed_text(self.config.query_prefix + text)[None])[0]
        return vector

    def is_known_word(self, word: str) -> bool:
        """Return whether the tokens of `word` suggest a real word, rather than random letters."""
        tokens = self._tokenizer.tokenize(
            word, add_special_tokens=False, padding=None, truncation=None
        )
        if not UNKNOWN_TOKENS.isdisjoint(tokens):
            return False
        # Other scripts have shorter words, and fewer tokens in a vocabulary.
        max_token_count = len(word) / MIN_CHARACTERS_PER_TOKEN if word.isascii() else len(word) + 1
        return len(tokens) <= max(max_token_count, 1)

    def get_vocabulary(self) -> dict[str, int]:
        """Return the id of each token of the tokenizer."""
        return self._tokenizer.get_vocab()

    def _embed_text(self, text: str) -> Floats:
        """Return the pooled output of the model for `text`, not normalised."""
        valid_text = text.encode(errors="replace").decode()  # The tokenizer rejects surrogates.
        encoding = self._tokenizer.encode(valid_text, padding=None, truncation=self._truncation)
        if not len(encoding):
            return np.zeros(self.dimension_count, np.float32)
        values = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
            "position_ids": list(range(len(encoding))),
        }
        inputs = {
            name: np.array([values[name]], dtype) for name, dtype in self._input_dtypes.items()
        }
        output = self._session.run([self._output_name], inputs)[0][0]
        pooled = output if output.ndim == 1 else _pool_tokens(output, self.config.pooling)
        return np.asarray(pooled, np.float32)


def is_runtime_installed() -> bool:
    """Return False on a platform for which ONNX Runtime has no wheel."""
    return find_spec("onnxruntime") is not None


def open_text_encoder(snapshot: SectionReader) -> TextEncoder | None:
    """Load the encoder in `snapshot`, or return None if it has none or cannot run it.

    Each call loads the model again, so keep the result.
    """
    if not (snapshot.has_section(EncoderFiles) and is_runtime_installed()):
        return None
    return TextEncoder(snapshot.open_section(EncoderFiles))


def _pool_tokens(token_vectors: Floats, pooling: Pooling) -> Floats:
    """Reduce `token_vectors`, of shape (token_count, dimension_count), to one vector."""
    match pooling:
        case "mean":
            return np.asarray(token_vectors.mean(axis=0))
        case "max":
            return np.asarray(token_vectors.max(axis=0))
        case "cls":
            return np.asarray(token_vectors[0])
        case "last":
            return np.asarray(token_vectors[-1])
