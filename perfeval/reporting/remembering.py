"""What many parts of a report ask of a view is worked out once."""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def remembered(function: Function) -> Function:
    """Like `cache`, for a first argument that has no hash, and only as long as that one lives.

    The result must not refer to that argument, and must not be changed.
    """
    results: dict[tuple[object, ...], Any] = {}

    @wraps(function)
    def once(owner: object, *arguments: object) -> Any:
        key = id(owner), *arguments
        if key not in results:
            results[key] = function(owner, *arguments)
            weakref.finalize(owner, results.pop, key, None)
        return results[key]

    return cast(Function, once)
