"""What holds from the start of a user's call to its end, however many others it makes inside."""

import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from latticemrf.backends.cuda import sharing
from latticemrf.backends.memory import is_of_gpu

Public = TypeVar("Public", bound=Callable[..., Any])


class Scope(ExitStack):
    """One attempt at a call."""

    def __init__(self, may_choose_gpu: bool) -> None:
        super().__init__()
        self.may_choose_gpu, self.chose_gpu = may_choose_gpu, False
        self.followed: set[int] = set()


current: ContextVar[Scope | None] = ContextVar("scope", default=None)


def public(function: Public) -> Public:
    """Give a function a `Scope`. If a GPU that it chose by itself is too small, use the CPU."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if current.get() is not None:
            return function(*arguments, **options)
        for may_choose_gpu in (True, False):
            with Scope(may_choose_gpu) as scope:
                scope.callback(current.reset, current.set(scope))
                scope.callback(sharing.release_pool_for_torch)
                try:
                    return function(*arguments, **options)
                except MemoryError as error:
                    may_retry = scope.chose_gpu and is_of_gpu(error)
                    if not may_retry or _holds_iterator([*arguments, *options.values()]):
                        raise
        raise AssertionError("the second attempt chooses no GPU")

    return cast(Public, call)


def _holds_iterator(value: Any) -> bool:
    is_sequence = isinstance(value, list | tuple)
    return any(map(_holds_iterator, value)) if is_sequence else isinstance(value, Iterator)


def public_methods(cls: Public) -> Public:
    """Make `public` each method that a class defines and users may call."""
    for name, member in list(vars(cls).items()):
        if name == "__init__" or not name.startswith("_"):
            if inspect.isfunction(member):
                setattr(cls, name, public(member))
            elif isinstance(member, classmethod):
                setattr(cls, name, classmethod(public(member.__func__)))
    return cls


def follow_torch(gpu: int) -> None:
    """Use torch's stream and memory on a GPU for the rest of the call."""
    if (scope := current.get()) is not None and gpu not in scope.followed:
        scope.followed.add(gpu)
        scope.enter_context(sharing.beside_torch(gpu, linked=True))


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, and point at the first line outside this package that led here."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("latticemrf."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
