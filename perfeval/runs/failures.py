"""The ways in which a request to the store fails."""

from perfeval.core.errors import InputError, StorageError


class UnreachableError(StorageError):
    """The store is dead, frozen or locked. It may be back later."""


class RefusedError(InputError):
    """The store's own answer. Who asked knows the cure."""


STORE_ERRORS = StorageError, RefusedError
