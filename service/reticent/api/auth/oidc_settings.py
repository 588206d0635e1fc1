"""The file that names the OpenID Connect provider, and says which roles give which rights."""

from collections.abc import Collection
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, field_validator, model_validator

from reticent.records import Grant, Permission
from reticent.schemas.features import Texts
from reticent.serving.settings import is_secure

_INSECURE = "expected an address that starts with https://"


class Role(BaseModel, extra="forbid"):
    rights: list[Permission] = Field(min_length=1)
    models: frozenset[str] | None = Field(default=None, min_length=1)


class SignInSettings(BaseModel, extra="forbid"):
    client_id: str = Field(min_length=1)
    client_secret_file: Path | None = None
    scopes: Texts = ("profile",)
    hours: float = Field(default=8, gt=0, le=24 * 7)
    token_endpoint: str | None = None

    @field_validator("token_endpoint")
    @classmethod
    def _secure(cls, url: str) -> str:
        if not is_secure(url):
            raise ValueError(_INSECURE)
        return url


class OidcSettings(BaseModel, extra="forbid"):
    issuer: str
    audience: str | None = Field(default=None, min_length=1)
    keys: str | None = None
    name_claim: str = "sub"
    roles_claim: Texts = Field(default=("roles",), min_length=1)
    roles: dict[str, Role] = Field(min_length=1)
    sign_in: SignInSettings | None = None

    @field_validator("issuer", "keys")
    @classmethod
    def _secure(cls, place: str) -> str:
        if "://" in place and not is_secure(place):
            raise ValueError(_INSECURE)
        return place

    @model_validator(mode="after")
    def _admits_somebody(self) -> Self:
        if not (self.audience or self.sign_in):
            raise ValueError("give [sign_in] for people on the page, or audience for access tokens")
        if self.sign_in and not is_secure(self.issuer):
            raise ValueError("with [sign_in], the issuer is an address that starts with https://")
        return self

    def grants(self, held: Collection[str]) -> tuple[Grant, ...]:
        roles = (role for name, role in self.roles.items() if name in held)
        return tuple(Grant(frozenset(role.rights), role.models) for role in roles)
