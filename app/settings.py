"""This module defines the server's settings.

A setting comes from its flag, or else from the variable LODESTORE_<NAME>, or else from the TOML
file, or else from its default.
"""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ByteSize, Field, FilePath, ValidationError, field_validator
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from schemas.errors import Failure
from schemas.placement import GROUP_NAME, MAIN
from storage.engine.environment import DEFAULT_MAP_BYTES
from storage.write.limits import LEAST_MEMORY_BYTES, Limits

_KEY = r"^[!-~]+$"
_LIMITS = Limits()


def _default_workers() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return min(len(affinity(0)) if affinity else os.cpu_count() or 1, 8)


def _size(default: int, description: str) -> Any:
    return Field(ByteSize(default), gt=0, lt=1 << 63, description=description)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="LODESTORE_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    data: Path = Field(Path("data"), description="The data folder, created if it is missing.")
    host: str = Field(
        "127.0.0.1", description="The address to serve on; loopback unless keys are set."
    )
    port: int = Field(8000, ge=0, le=65_535, description="The HTTP port; 0 picks a free one.")
    mongo_port: int | None = Field(
        None, ge=0, le=65_535, description="A port on which to speak to MongoDB drivers too."
    )
    workers: int = Field(
        default_factory=_default_workers,
        ge=1,
        le=64,
        description="Processes that serve requests; by default one for each core, up to 8.",
    )
    admin_key: str | None = Field(None, pattern=_KEY, description="The key of the admin role.")
    write_key: str | None = Field(None, pattern=_KEY, description="The key of the write role.")
    read_key: str | None = Field(None, pattern=_KEY, description="The key of the read role.")
    cors_origin: Annotated[list[str], NoDecode] = Field(
        [], description="Origins whose web pages may call the server."
    )
    map_bytes: ByteSize = _size(DEFAULT_MAP_BYTES, "The most that the data file may grow to.")
    import_bytes: ByteSize = _size(16 << 30, "The largest import.")
    answer_bytes: ByteSize = _size(64 << 20, "The largest answer to a query.")
    stage_bytes: ByteSize = _size(256 << 20, "The memory that one stage of a pipeline may hold.")
    spill_bytes: ByteSize = _size(
        16 << 30, "The disk that one query may take for what memory cannot hold."
    )
    write_bytes: ByteSize = _size(_LIMITS.write_bytes, "The most that one atomic write may change.")
    write_seconds: float = Field(
        _LIMITS.write_seconds, gt=0, description="How long one atomic write may hold the writer."
    )
    write_queue: int = Field(
        16_384, ge=1, description="How many writes may wait in a worker before it answers 503."
    )
    sync_ms: float = Field(
        0,
        ge=0,
        le=60_000,
        description="Above 0, writes are answered before their sync; a power cut may lose this many ms.",
    )
    isolation: Literal["serializable", "snapshot"] = Field(
        "serializable", description="The isolation of a MongoDB driver's transactions."
    )
    log_bytes: ByteSize = _size(_LIMITS.log_bytes, "The most that the log of changes keeps.")
    log_seconds: float = Field(
        _LIMITS.log_seconds, gt=0, description="How long the log of changes keeps an entry."
    )
    outcome_bytes: ByteSize = _size(
        _LIMITS.outcome_bytes, "The most that large answers take, which are kept for retries."
    )
    read_timeout: float = Field(
        20, gt=0, description="Seconds after which a request that has stopped arriving is refused."
    )
    send_timeout: float = Field(
        300, gt=0, description="Seconds after which a client that takes none of its answer is cut."
    )
    unsent_bytes: ByteSize = _size(256 << 20, "The memory for answers that wait for slow clients.")
    mmdb_bytes: ByteSize = _size(2 << 30, "The memory for building an .mmdb file, in each worker.")
    snapshot_seconds: float = Field(
        3600, gt=0, description="How long a query may hold its snapshot, whatever its own timeout."
    )
    scrub_seconds: float = Field(
        86_400,
        gt=0,
        description="How often the server verifies all of its data, in the background.",
    )
    cursor_seconds: float = Field(
        600, gt=0, description="How long a MongoDB driver's idle cursor is kept."
    )
    transaction_seconds: float = Field(
        60, gt=0, description="How long a MongoDB driver's transaction may stay open."
    )
    drain_seconds: float = Field(
        8, gt=0, description="How long requests in progress may go on after SIGTERM."
    )
    cluster: Annotated[list[str], NoDecode] = Field(
        [],
        description="The URLs of NATS servers, with their credentials, to join a cluster through.",
    )
    group: str = Field(
        MAIN, pattern=GROUP_NAME, description="The group of the cluster that this node is in."
    )
    tolerate: int = Field(
        1, ge=0, le=2, description="How many failures this node's group survives."
    )
    spare: bool = Field(
        False, description="Hold nothing, and wait to take the place of a lost node."
    )
    replace_seconds: float = Field(
        300,
        gt=0,
        le=3000,
        description="How long a node or a NATS server is silent before a spare replaces it.",
    )
    nats_system: Annotated[list[str], NoDecode] = Field(
        [],
        description="The URLs of NATS's system account, with which a node replaces a lost NATS server.",
    )
    advertise: str | None = Field(None, description="The URL at which peers reach this node.")
    cluster_key: str | None = Field(None, pattern=_KEY, description="The key that nodes share.")
    cluster_ca: FilePath | None = Field(
        None, description="PEM certificates of the authorities for NATS servers and peers."
    )
    quorum_seconds: float = Field(
        10, gt=0, le=30, description="How long requests wait for a quorum before they get a 503."
    )
    cluster_log_seconds: float = Field(
        600, ge=0, description="How long the cluster's log keeps what the nodes already hold."
    )
    tls_cert: FilePath | None = Field(None, description="A PEM certificate chain, to serve HTTPS.")
    tls_key: FilePath | None = Field(
        None, description="Its private key, unless the chain holds it."
    )
    log_format: Literal["text", "json"] = Field(
        "text", description="The log's format: text or json."
    )
    log_level: Literal["info", "warning", "error"] = Field(
        "info", description="The least that is logged: info, warning or error."
    )
    slow_query_ms: float = Field(500, ge=0, description="A query that takes this long is logged.")

    @field_validator("cors_origin", "cluster", "nats_system", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        parts = [value] if isinstance(value, str) else value
        if not isinstance(parts, list):
            return value
        return [o.strip().rstrip("/") for part in parts for o in str(part).split(",") if o.strip()]

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        *_: Any,
        **__: Any,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Take only the arguments, since `load_settings` merges the sources itself."""
        return (init_settings,)

    @property
    def has_keys(self) -> bool:
        return bool(self.admin_key or self.write_key or self.read_key)

    @property
    def query_bytes(self) -> int:
        """The memory that one query may take."""
        return max(4 * self.stage_bytes, 8 * self.answer_bytes, LEAST_MEMORY_BYTES)

    @property
    def limits(self) -> Limits:
        return Limits(
            self.write_seconds,
            self.write_bytes,
            self.log_bytes,
            self.log_seconds,
            self.outcome_bytes,
        )


def load_settings(flags: dict[str, Any], config: Path | None) -> Settings:
    return _validated(_gathered(flags, config))


def load_map_bytes(flag: str | None, config: Path | None) -> int:
    """Return the one setting that the commands on folders need, whatever the others are."""
    given = _gathered({"map_bytes": flag}, config).get("map_bytes", DEFAULT_MAP_BYTES)
    return _validated({"map_bytes": given}).map_bytes


def _gathered(flags: dict[str, Any], config: Path | None) -> dict[str, Any]:
    given = {name: value for name, value in flags.items() if value is not None}
    return _read_file(config) | EnvSettingsSource(Settings)() | given


def _validated(values: dict[str, Any]) -> Settings:
    try:
        return Settings(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        if name.endswith("_key") and name != "tls_key":
            raise Failure(f"The setting {name} must be printable ASCII with no spaces.") from None
        if name == "group":
            raise Failure(
                "A group's name is up to 32 of a-z, 0-9 and -, and starts with a letter."
            ) from None
        if name in ("cluster", "nats_system"):  # The URLs may hold passwords, so none is quoted.
            raise Failure(f"The setting {name} takes URLs, separated by commas.") from None
        reason = fault["msg"][0].lower() + fault["msg"][1:]
        raise Failure(f"The setting {name} cannot be {fault['input']!r}: {reason}.") from None


def _read_file(config: Path | None) -> dict[str, Any]:
    if config is None:
        return {}
    try:
        content = tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise Failure(f"Cannot read the settings in {config}: {error}.") from None
    content = {name.replace("-", "_"): value for name, value in content.items()}
    if unknown := content.keys() - Settings.model_fields.keys():
        raise Failure(f"{config} names the setting {min(unknown)!r}, which does not exist.")
    return content
