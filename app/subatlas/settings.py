"""Typed settings, from `SUBATLAS_*` variables and `subatlas.toml` in the working directory."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from tomllib import TOMLDecodeError
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    TomlConfigSettingsSource,
)

from subatlas.choices import BackendName
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.store.name_rules import has_reddit_names, record_name_rules
from subatlas_loaders.tigergraph.server import (
    DEFAULT_QUERY_TIMEOUT_SECONDS,
    DEFAULT_STARTUP_TIMEOUT_SECONDS,
    TigerGraphServer,
)

SETTINGS_FILE = "subatlas.toml"
ENVIRONMENT_PREFIX = "SUBATLAS_"
DEFAULT_TEXT_ENCODER = "Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9"
VISIBILITY_SETTINGS = (
    "adult",
    "not_adult",
    "sensitive",
    "not_sensitive",
    "blocked",
    "min_audience",
    "allow_include_adult",
    "allow_include_sensitive",
    "subreddits_only",
)
"""The settings that decide what a query may show."""
REMOVED_SETTINGS = {
    "tigergraph_patience": "It is now tigergraph_startup_timeout, also in seconds",
}
"""The upgrade step for each setting that no longer exists."""


def _parse_name_list(value: object) -> object:
    """Split a string that is comma-separated or in TOML's list syntax. Return others unchanged."""
    if isinstance(value, str):
        return [name for item in value.split(",") if (name := item.strip(" []\"'"))]
    return value


def _normalise_root_path(path: str) -> str:
    """Return the URL prefix `path` with a leading slash and no trailing one, or "" for the root.

    >>> _normalise_root_path("api/v1/"), _normalise_root_path("/")
    ('/api/v1', '')
    """
    segments = [segment for segment in path.split("/") if segment]
    if not all(re.fullmatch(r"[\w~-][\w.~-]*", segment, re.ASCII) for segment in segments):
        raise ValueError(f"takes a URL path such as /subatlas, not {path!r}")
    return "".join(f"/{segment}" for segment in segments)


def _check_events_url(url: SecretStr) -> SecretStr:
    if url and not url.get_secret_value().startswith(("postgresql://", "postgres://")):
        raise ValueError("must start with postgresql://, or be empty to use SQLite")
    return url


NameListSetting = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_parse_name_list)]


class Settings(BaseSettings):
    """All settings. The manual describes each.

    A snapshot's manifest records every setting except those marked `exclude`, which do not affect
    its contents.
    """

    model_config = SettingsConfigDict(
        env_prefix=ENVIRONMENT_PREFIX, env_ignore_empty=True, toml_file=SETTINGS_FILE, frozen=True
    )

    # Locations and resources.
    data: Path = Field(Path("subatlas-data"), exclude=True)
    memory: ByteSize | None = Field(None, exclude=True)
    dataset_mirror: str | None = Field(None, exclude=True)
    events_url: Annotated[SecretStr, AfterValidator(_check_events_url)] = Field(
        SecretStr(""), exclude=True
    )

    # The build.
    seed: NonNegativeInt = 0
    bots: NameListSetting = (
        "RemindMeBot",
        "WikiTextBot",
        "sneakpeekbot",
        "TotesMessenger",
        "autotldr",
        "TweetPoster",
        "imguralbumbot",
        "SaveVideo",
        "RepostSleuthBot",
    )
    extra_bots: NameListSetting = ()
    reddit_names: bool = True
    graph: BackendName = "embedded"
    weight_by: Literal["count", "score"] = "count"
    cooccurrence_min_comments: PositiveInt = 10
    centrality_samples: PositiveInt | None = None
    svd_min_users: PositiveInt = 10
    svd_dimensions: PositiveInt = 600
    cluster_resolution: PositiveFloat | None = None
    glove_passes: PositiveInt = 25
    word_vectors: Path | None = None
    text_encoder: str = DEFAULT_TEXT_ENCODER
    word2vec_tokens: PositiveInt = 1_000_000
    hybrid_head: PositiveInt = 4000
    hybrid_without: NameListSetting = ()

    # Visibility, which is applied at query time.
    adult: NameListSetting = Field((), exclude=True)
    not_adult: NameListSetting = Field((), exclude=True)
    sensitive: NameListSetting = Field((), exclude=True)
    not_sensitive: NameListSetting = Field((), exclude=True)
    blocked: NameListSetting = Field((), exclude=True)
    min_audience: PositiveInt = Field(10, exclude=True)
    allow_include_adult: bool = Field(True, exclude=True)
    allow_include_sensitive: bool = Field(True, exclude=True)

    # The HTTP service.
    api_key: SecretStr = Field(SecretStr(""), exclude=True)
    write_api_key: SecretStr = Field(SecretStr(""), exclude=True)
    allow_unauthenticated: bool = Field(False, exclude=True)
    allowed_hosts: NameListSetting = Field((), exclude=True)
    cors_origins: NameListSetting = Field((), exclude=True)
    subreddits_only: bool = Field(False, exclude=True)
    access_log: bool = Field(True, exclude=True)
    log_format: Literal["text", "json"] = Field("text", exclude=True)
    root_path: Annotated[str, AfterValidator(_normalise_root_path)] = Field("", exclude=True)

    # The TigerGraph back end. Timeouts are in seconds.
    tigergraph_url: str = Field("http://127.0.0.1:14240", exclude=True)
    tigergraph_graph: str = "Reddit"
    tigergraph_username: str = Field("tigergraph", exclude=True)
    tigergraph_password: SecretStr = Field(SecretStr("tigergraph"), exclude=True)
    tigergraph_secret: SecretStr = Field(SecretStr(""), exclude=True)
    tigergraph_token: SecretStr = Field(SecretStr(""), exclude=True)
    tigergraph_ca_file: Path | None = Field(None, exclude=True)
    tigergraph_startup_timeout: NonNegativeFloat = Field(
        DEFAULT_STARTUP_TIMEOUT_SECONDS, exclude=True
    )
    tigergraph_query_timeout: PositiveFloat = Field(
        DEFAULT_QUERY_TIMEOUT_SECONDS, allow_inf_nan=False, exclude=True
    )

    def apply_recorded_settings(self, recorded_settings: Mapping[str, Any]) -> "Settings":
        """Return a copy that has the values in a manifest's `recorded_settings`, unvalidated.

        Names that are no longer settings are ignored, so that older snapshots still open.
        """
        names = recorded_settings.keys() & Settings.model_fields.keys()
        return self.model_copy(update={name: recorded_settings[name] for name in names})

    def resolve_name_rules(self) -> "Settings":
        """Return a copy whose `reddit_names`, unless it is set, is the choice stored in `data`."""
        if "reddit_names" in self.model_fields_set:
            return self
        return self.model_copy(update={"reddit_names": has_reddit_names(self.data)})

    def store_name_rules(self) -> "Settings":
        """Return `resolve_name_rules()`, and store its choice in `data` for later commands."""
        settings = self.resolve_name_rules()
        record_name_rules(settings.data, settings.reddit_names)
        return settings

    def to_tigergraph_server(self) -> TigerGraphServer:
        """Return the `tigergraph_*` settings, or raise `TigerGraphError` if one is malformed."""
        return TigerGraphServer(
            url=self.tigergraph_url,
            graph=self.tigergraph_graph,
            username=self.tigergraph_username,
            password=self.tigergraph_password.get_secret_value(),
            secret=self.tigergraph_secret.get_secret_value() or None,
            token=self.tigergraph_token.get_secret_value() or None,
            ca_file=self.tigergraph_ca_file,
            startup_timeout_seconds=self.tigergraph_startup_timeout,
            query_timeout_seconds=self.tigergraph_query_timeout,
        )

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Return the sources by descending precedence: arguments, environment, TOML file."""
        # `env_settings` ignores empty variables, but an empty `text_encoder` means no encoder.
        empty_names = {name.upper() for name, value in os.environ.items() if not value}
        is_encoder_disabled = f"{ENVIRONMENT_PREFIX}TEXT_ENCODER" in empty_names
        empty_settings = InitSettingsSource(
            settings_cls, {"text_encoder": ""} if is_encoder_disabled else {}
        )
        return init_settings, env_settings, empty_settings, TomlConfigSettingsSource(settings_cls)


def load_settings(**overrides: Any) -> Settings:
    """Read the settings, and apply the `overrides` that are not None.

    Raises `SubatlasError` for invalid TOML, an unknown key, an invalid value or a removed setting.
    """
    _reject_removed_variables()
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except (TOMLDecodeError, UnicodeDecodeError) as error:
        raise SubatlasError(f"{SETTINGS_FILE} is not valid TOML: {error}") from None
    except ValidationError as error:
        messages = [
            _format_setting_error(str(details["loc"][0]), details["msg"])
            for details in error.errors()
        ]
        raise SubatlasError(
            f"Check {SETTINGS_FILE} and {ENVIRONMENT_PREFIX}* variables. {'; '.join(messages)}."
        ) from None


def _reject_removed_variables() -> None:
    """Raise `SubatlasError` if a removed setting is in the environment.

    Pydantic rejects an unknown key in the file, but would silently ignore an unknown variable.
    """
    # As in pydantic, names are case-insensitive and an empty variable counts as unset.
    variable_names = {name.upper() for name, value in os.environ.items() if value}
    for setting_name, upgrade_step in REMOVED_SETTINGS.items():
        variable_name = ENVIRONMENT_PREFIX + setting_name.upper()
        if variable_name in variable_names:
            raise SubatlasError(
                f"{variable_name} is set, but the setting {setting_name} was removed. "
                f"{upgrade_step}."
            )


def _format_setting_error(setting_name: str, validation_message: str) -> str:
    if setting_name in REMOVED_SETTINGS:
        return f"{setting_name} was removed. {REMOVED_SETTINGS[setting_name]}"
    return f"{setting_name}: {validation_message}"
