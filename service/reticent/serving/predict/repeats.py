"""Recording only what is new in a request, however often and from wherever it is sent."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from itertools import count

from reticent.records import Caller, Permission
from reticent.records.audit.entries import Batch, Claim, Earlier, Entry
from reticent.records.audit.repeats import digest_of_entries, find_repeats
from reticent.records.db.ids import digest_of
from reticent.records.db.store import Store
from reticent.schemas.times import now
from reticent.serving.errors import ApiError
from reticent.serving.predict.capacity import in_thread

REVIEWABLE_FOR = timedelta(hours=24)
"""How long a caller can open their own prediction without the right to read records."""
_SHIFT = timedelta(hours=12)  # the same values in tomorrow's round are another assessment


async def record_new(
    store: Store,
    entries: Sequence[Entry],
    caller: Caller,
    write: Callable[[Batch], Awaitable[Earlier | None]],
) -> list[str]:
    """Return each entry's id in the records, which is its own unless it is a repeat.

    Of two requests that find the same entries new, only one can claim their digest, and the other
    looks again. A claim outlasts records that are erased or withdrawn, so each turn has its own.
    """
    turns = count()
    while True:
        found = await _find(store, entries, caller, _SHIFT)
        if new := [entry for entry, made in zip(entries, found, strict=True) if not made]:
            digest = await in_thread(digest_of_entries, new, store.salt)
            claim = Claim(digest_of(digest, str(next(turns))), digest, "{}", renews=False)
            if await write(Batch(new, claim)):
                continue
        return [made or entry.id for entry, made in zip(entries, found, strict=True)]


async def recorded_before(store: Store, entries: Sequence[Entry], caller: Caller) -> list[str]:
    """Return the ids of entries that must all be repeats."""
    found = await _find(store, entries, caller, REVIEWABLE_FOR)
    if None in found:
        message = "Some of these rows are not in the records, or no longer. Predict for them again."
        raise ApiError(409, "not_recorded", message)
    return list(filter(None, found))


async def _find(
    store: Store, entries: Sequence[Entry], caller: Caller, recent: timedelta
) -> list[str | None]:
    """A caller is given no record that they could not open."""
    reader = caller.having(Permission.RECORDS)
    since = None if reader and reader.may_use(entries[0].model) else now() - REVIEWABLE_FOR
    return await in_thread(find_repeats, store, entries, now() - recent, since)
