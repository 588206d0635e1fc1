"""The service's settings, from flags or ``RETICENT_*`` variables."""

from pathlib import Path

from pydantic import Field, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

from reticent.cohort.moving import Duration
from reticent.records import DEFAULT_RECORDS

ENVIRONMENT_PREFIX = "RETICENT_"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=ENVIRONMENT_PREFIX, env_ignore_empty=True)

    models: Path = Path("models")
    records: str = DEFAULT_RECORDS
    retention: Duration | None = None
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    workers: PositiveInt = 1
    max_body_bytes: PositiveInt = 64 * 2**20
    max_patients: PositiveInt = 10_000
    max_transductive_patients: PositiveInt = 1_000
    max_details: PositiveInt = 100_000
    """Patients times pairs, in a request that asks for details."""
