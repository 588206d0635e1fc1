"""What a provider's verified claims say: the kind of token, whose it is, and their roles."""

from collections.abc import Mapping
from typing import Any

from reticent.api.auth.identity import RefusedError
from reticent.api.auth.oidc_settings import OidcSettings
from reticent.errors import listed, quoted

Claims = Mapping[str, Any]

_LONGEST_NAME = 256
_OF_ID_TOKENS = ("nonce", "at_hash", "c_hash", "s_hash")
# From RFC 9068, then Okta's, then Entra's, whose tokens for programs have no scope.
_OF_ACCESS_TOKENS = ("scope", "client_id", "scp", "cid", "azpacr", "appidacr", "idtyp")
# Either kind may have these, but the providers that send them also mark their access tokens.
_OF_A_SIGN_IN = ("auth_time", "sid", "tid")


def is_access_token(header: Claims, claims: Claims, page_client: str | None) -> bool:
    """An ID token can have the same signer and audience, and need bear no mark of its own."""
    if str(header.get("typ")).lower().removeprefix("application/") == "at+jwt":
        return True
    # Keycloak and Cognito say which it is. Before version 25, Keycloak put a nonce in both.
    kind = str(claims.get("typ") or claims.get("token_use")).lower()
    if kind in ("bearer", "access"):
        return True
    if kind in ("id", "refresh", "logout") or any(name in claims for name in _OF_ID_TOKENS):
        return False
    if any(name in claims for name in _OF_ACCESS_TOKENS):
        return True
    # An ID token's client is among its audiences (OpenID Connect Core, 2).
    audiences = claims["aud"] if isinstance(claims["aud"], list) else [claims["aud"]]
    if "azp" in claims:
        return claims["azp"] not in audiences
    return page_client not in audiences and not any(name in claims for name in _OF_A_SIGN_IN)


def caller_name(claims: Claims, settings: OidcSettings) -> str:
    """A program that acts for nobody has no person's name, so it goes by its client id."""
    name, kind = claim(claims, settings.name_claim), "oidc"
    if name is None and _is_of_a_program(claims):
        name, kind = claims.get("azp") or claims.get("appid") or claims.get("client_id"), "oidc-app"
    if not is_name(name):
        raise RefusedError(
            "bad_token",
            f"it has no name in the claim {quoted(settings.name_claim)}. Have the provider add "
            f"that claim, or set name_claim to one that it has: {listed(claims, 40)}",
        )
    return f"{kind}:{name}"


def is_name(value: object) -> bool:
    return isinstance(value, str) and value.isprintable() and 0 < len(value) <= _LONGEST_NAME


def _is_of_a_program(claims: Claims) -> bool:
    """It is its own subject: by its object id in Entra, and by its client id in RFC 9068."""
    own = "sub" in claims and claims["sub"] in (claims.get("oid"), claims.get("client_id"))
    return claims.get("idtyp") == "app" or (own and "scp" not in claims)


def roles_in(claims: Claims, settings: OidcSettings) -> list[str]:
    roles: list[str] = []
    for name in settings.roles_claim:
        given = claim(claims, name)
        if isinstance(given, str):  # scopes have spaces between them, and a role may have some
            given = given.split() if name in ("scope", "scp") else [given]
        if isinstance(given, list | dict):
            roles += [role for role in given if isinstance(role, str)]
    return roles


def missing_rights(claims: Claims, settings: OidcSettings) -> str | None:
    """Say why these claims give no rights, or may give too few, and what would mend it."""
    wanted, held = settings.roles_claim, roles_in(claims, settings)
    elsewhere = claims.get("_claim_names")
    left_out = set(elsewhere) if isinstance(elsewhere, dict) else set()
    if claims.get("hasgroups"):
        left_out.add("groups")
    if left_out.intersection(wanted):
        return (
            "the provider left the groups out of the token, as Entra does for someone in over 200 "
            "(groups overage). Use app roles, or have it send only the groups that are assigned "
            "to the application"
        )
    if settings.grants(held):
        return None
    if held:
        return f"none of the token's roles is listed under [roles]. It has {listed(held)}"
    if _is_of_a_program(claims):
        return (
            f"this program's token has no role in {listed(wanted)}. Grant the program an "
            "application role, and list the claim that holds it, usually 'roles', in roles_claim"
        )
    return (
        f"the token has no role in {listed(wanted)}. Assign a role and have the provider put it in "
        f"this kind of token, or set roles_claim to a claim that it has: {listed(claims, 40)}"
    )


def claim(claims: Any, path: str) -> Any:
    """Follow a path such as resource_access.ID.roles, in which a step may have dots of its own."""
    if not isinstance(claims, Mapping):
        return None
    if path in claims:
        return claims[path]
    for step in sorted(claims, key=len, reverse=True):
        rest = path.removeprefix(f"{step}.")
        if rest != path and (found := claim(claims[step], rest)) is not None:
            return found
    return None
