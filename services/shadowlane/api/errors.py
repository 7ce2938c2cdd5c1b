"""The HTTP status of each failure that a user can act on."""

from shadowlane.errors import ShadowlaneError, UnavailableError, UsageError
from shadowlane.store.connection import StoreError
from shadowlane.store.scope import NotFoundError

_STATUSES = {NotFoundError: 404, UsageError: 400, UnavailableError: 503, StoreError: 500}


def status_of(error: ShadowlaneError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 409)
