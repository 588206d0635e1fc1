"""Shadow versions inside a server. Only a helper process of their own ever loads one."""

import asyncio
from functools import partial

from reticent.errors import ModelError, ReticentError, StoreError
from reticent.persistence.shadow import find_shadow
from reticent.schemas.monitoring import ShadowComparison
from reticent.serving.background.trackers import compare_shadow
from reticent.serving.errors import ApiError
from reticent.serving.helper_process import HelperProcess
from reticent.serving.registry.registry import ModelRegistry
from reticent.serving.single_flight import SingleFlight

_PATIENCE_SECONDS = 20


class Shadows:
    def __init__(self, location: str, registry: ModelRegistry) -> None:
        self._location, self._registry = location, registry
        self._process = HelperProcess("shadow_failed")
        self._flights: dict[str, SingleFlight[ShadowComparison]] = {}
        self.latest: dict[str, ShadowComparison] = {}

    def close(self) -> None:
        self._process.close()

    async def comparison(self, name: str) -> ShadowComparison:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await self._next_run(self._registry.current(name).name)
        except TimeoutError:
            message = "The shadow is still scoring the records. Try again."
            raise ApiError(503, "shadow_busy", message, headers={"Retry-After": "10"}) from None

    async def update(self) -> None:
        """Score what has come in. Raise the first fault, once every model has had its turn."""
        names = list(self._registry.loaded.models)
        results = await asyncio.gather(*map(self._next_run, names), return_exceptions=True)
        paired = list(zip(names, results, strict=True))
        self.latest = {name: found for name, found in paired if isinstance(found, ShadowComparison)}
        for result in results:
            if isinstance(result, ReticentError) and getattr(result, "status", None) != 404:
                raise result

    def _next_run(self, name: str) -> "asyncio.Future[ShadowComparison]":
        if name not in self._flights:
            self._flights[name] = SingleFlight(partial(self._compare, name))
        return self._flights[name].next_run()

    async def _compare(self, name: str) -> ShadowComparison:
        served = self._registry.current(name)
        if (shadow := await asyncio.to_thread(find_shadow, self._registry.folder / name)) is None:
            raise ApiError(404, "no_shadow", "This model has no shadow version.")
        try:
            return await self._process.run(compare_shadow, self._location, served, shadow)
        except (ApiError, StoreError):
            raise
        except Exception as error:  # of which only a refusal's words are safe to repeat
            cause = error if isinstance(error, ModelError) else f"{type(error).__name__}."
            raise ApiError(
                503, "shadow_failed", f"The shadow of {name!r} failed: {cause}"
            ) from None
