"""Reading the files of the setting `text_encoder`, from a directory or the Hugging Face Hub."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from subatlas.errors import Unsupported
from subatlas.models.text.encoder import EncoderConfig, EncoderFiles, Pooling
from subatlas.settings import DEFAULT_TEXT_ENCODER, Settings
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.progress import log

MODEL_FILES = (
    "onnx/model_quantized.onnx",
    "model_quantized.onnx",
    "onnx/model.onnx",
    "model.onnx",
)
"""By descending preference."""
TOKENIZER_FILE = "tokenizer.json"
POOLING_FILE = "1_Pooling/config.json"
PROMPTS_FILE = "config_sentence_transformers.json"
POOLING_BY_MODE: dict[str, Pooling] = {
    "mean": "mean",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean",  # The same direction as the mean.
    "cls": "cls",
    "cls_token": "cls",
    "max": "max",
    "max_tokens": "max",
    "lasttoken": "last",
}
HUB_ID_PATTERN = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?", re.ASCII)
HUB_TIMEOUT_SECONDS = 5
UNKNOWN_MODEL_STATUSES = (400, 401, 403, 404)
"""The Hub answers 401 for a repository that does not exist, as for a private one."""
SETTING_ADVICE = (
    "Set text_encoder to a Hugging Face id (OWNER/NAME or OWNER/NAME@REVISION), to a directory, "
    'or to "" for no encoder.'
)


def check_text_encoder(settings: Settings) -> None:
    """Raise `SubatlasError` unless `text_encoder` is empty, a Hub id or a model's directory."""
    source = settings.text_encoder
    if not source:
        return
    if (directory := Path(source).expanduser()).is_dir():
        _select_files(_list_files(directory), source)
    elif not HUB_ID_PATTERN.fullmatch(source):
        raise SubatlasError(f"text_encoder {source!r} is not a directory. {SETTING_ADVICE}")


def load_encoder_files(source: str) -> EncoderFiles:
    """Read the encoder that `source`, a value that passed `check_text_encoder`, names.

    Raises `Unsupported` if it is not cached and the Hub is unreachable, and `SubatlasError` if
    `source` is not an ONNX text encoder.
    """
    directory = Path(source).expanduser()
    recorded_source = "directory"  # A path could name a person, and the section is published.
    if not directory.is_dir():
        repository_id, _, revision = source.partition("@")
        directory = _fetch_from_hub(source, repository_id, revision or "main")
        recorded_source = f"{repository_id}@{directory.name}"
    model_file = _select_files(_list_files(directory), source)[-1]
    try:
        return EncoderFiles(
            model=np.fromfile(directory / model_file, np.uint8),
            tokenizer=np.fromfile(directory / TOKENIZER_FILE, np.uint8),
            config=_read_config(directory),
            source=recorded_source,
        )
    except (OSError, ValueError, AttributeError) as error:
        raise SubatlasError(f"Cannot read text_encoder {source!r}: {error}") from error


def _list_files(directory: Path) -> list[str]:
    """Return the files of an encoder that exist in `directory`, as relative paths."""
    file_names = (*MODEL_FILES, TOKENIZER_FILE, POOLING_FILE, PROMPTS_FILE)
    return [name for name in file_names if (directory / name).is_file()]


def _select_files(file_names: Collection[str], source: str) -> list[str]:
    """Return those of `file_names` that the encoder needs, with the ONNX model last."""
    model_files = [name for name in MODEL_FILES if name in file_names]
    if not model_files or TOKENIZER_FILE not in file_names:
        missing_file = TOKENIZER_FILE if model_files else "model.onnx or onnx/model.onnx"
        raise SubatlasError(
            f"text_encoder {source!r} has no {missing_file}. It must be a sentence encoder that "
            "is exported to ONNX."
        )
    config_files = [name for name in (POOLING_FILE, PROMPTS_FILE) if name in file_names]
    return [*config_files, TOKENIZER_FILE, model_files[0]]


def _read_config(directory: Path) -> EncoderConfig:
    """Read the pooling and the prompts. The defaults are mean pooling and no prompts."""
    pooling_config = _read_optional_json(directory / POOLING_FILE)
    # Sentence Transformers writes either one `pooling_mode`, or a flag for each mode.
    modes = [
        str(value) if key == "pooling_mode" else key.removeprefix("pooling_mode_")
        for key, value in pooling_config.items()
        if key.startswith("pooling_mode") and value
    ]
    mode = " + ".join(modes) or "mean"
    if mode not in POOLING_BY_MODE:
        raise ValueError(f"the pooling mode {mode} in {POOLING_FILE} is not supported.")
    prompts = _read_optional_json(directory / PROMPTS_FILE).get("prompts") or {}
    return EncoderConfig(
        pooling=POOLING_BY_MODE[mode],
        query_prefix=prompts.get("query") or "",
        document_prefix=prompts.get("document") or prompts.get("passage") or "",
    )


def _read_optional_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _fetch_from_hub(source: str, repository_id: str, revision: str) -> Path:
    """Return the directory of `revision` in the Hub's local cache, downloading what it lacks."""
    cached_directory = _find_cached_directory(repository_id, revision)
    is_default = source == DEFAULT_TEXT_ENCODER
    if cached_directory and is_default:
        return cached_directory
    try:
        return _download_files(source, repository_id, revision)
    except SubatlasError:
        raise
    except Exception as error:  # The Hub's client raises its HTTP library's errors unwrapped.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if cached_directory:
            return cached_directory
        if status in UNKNOWN_MODEL_STATUSES and not is_default:
            raise SubatlasError(
                f"text_encoder {source!r} is not a directory, and the Hugging Face Hub has no "
                f"such model or revision, or denies access (HTTP {status}). {SETTING_ADVICE}"
            ) from error
        cause = f"HTTP {status}" if status else type(error).__name__
        raise Unsupported(
            f"The text encoder {repository_id} could not be downloaded from the Hugging Face Hub "
            f"({cause}), so topic search matches words only. Build again with network access, or "
            "set text_encoder to a directory."
        ) from error


def _find_cached_directory(repository_id: str, revision: str) -> Path | None:
    """Return the cache directory of `revision` if it has a tokenizer and a model, else None."""
    from huggingface_hub import try_to_load_from_cache

    try:
        tokenizer_path = try_to_load_from_cache(repository_id, TOKENIZER_FILE, revision=revision)
    except (OSError, ValueError):
        return None
    if not isinstance(tokenizer_path, str):
        return None
    directory = Path(tokenizer_path).parent
    return None if set(MODEL_FILES).isdisjoint(_list_files(directory)) else directory


def _download_files(source: str, repository_id: str, revision: str) -> Path:
    """Download the encoder's files into the Hub's local cache, and return their directory."""
    from huggingface_hub import HfApi, hf_hub_download

    # This request fails fast without a network, whereas a download retries for minutes.
    model_info = HfApi().model_info(repository_id, revision=revision, timeout=HUB_TIMEOUT_SECONDS)
    file_names = _select_files([file.rfilename for file in model_info.siblings or ()], source)
    if not _find_cached_directory(repository_id, model_info.sha or revision):
        log.info(f"Downloading the text encoder {repository_id} from the Hugging Face Hub.")
    paths = {name: hf_hub_download(repository_id, name, revision=revision) for name in file_names}
    return Path(paths[TOKENIZER_FILE]).parent
