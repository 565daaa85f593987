"""Lending the cores of workers that have run out of tasks to the tasks that are still going."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# All in bytes of text. An ordinary task ends too soon to repay warming a helper's caches.
ALONE_AT_FIRST = 1 << 26
SMALLEST, LARGEST = 1 << 16, 1 << 24  # batch that is worth handing over, and that may wait its turn
_DEPTH = 3  # batches that a thread may have ahead of their turn


class Crew:
    """Helpers, each a thread that starts when it is first needed."""

    def __init__(self) -> None:
        self._helpers: list[ThreadPoolExecutor] = []
        # A helper, for each batch that it has room for. As a stack, it keeps few helpers warm.
        self._room: list[ThreadPoolExecutor] = []

    def add_helper(self) -> None:
        self._helpers.append(helper := ThreadPoolExecutor(1, "tokenflow-helper"))
        self._room.extend([helper] * _DEPTH)

    def dismiss(self) -> None:
        """Once the tasks have ended, or failed."""
        helpers, self._helpers, self._room = self._helpers, [], []
        for helper in helpers:
            helper.shutdown(wait=False, cancel_futures=True)

    def flat_map(
        self, work: Callable[[T], Iterable[R]], batches: Iterable[T], size: Callable[[T], int]
    ) -> Iterator[R]:
        """All that `work` yields for each batch, in order. Only the caller's thread reads them."""
        ahead: deque[tuple[Future[list[R]], ThreadPoolExecutor | None]] = deque()
        seen = 0

        def oldest() -> list[R]:
            result, helper = ahead.popleft()
            try:
                return result.result()
            finally:
                self._room.extend([helper] if helper else [])

        for batch in batches:
            seen += (own := size(batch))
            helper = self._free() if seen > ALONE_AT_FIRST and SMALLEST <= own <= LARGEST else None
            if helper:
                ahead.append((helper.submit(_listed, work, batch), helper))
            elif ahead and own <= LARGEST:
                ahead.append((done := Future[list[R]](), None))
                done.set_result(_listed(work, batch))
            else:
                while ahead:
                    yield from oldest()
                yield from work(batch)
            while ahead and (ahead[0][0].done() or sum(not by for _, by in ahead) >= _DEPTH):
                yield from oldest()
        while ahead:
            yield from oldest()

    def _free(self) -> ThreadPoolExecutor | None:
        with suppress(IndexError):
            return self._room.pop()
        return None


def _listed(work: Callable[[T], Iterable[R]], batch: T) -> list[R]:
    return list(work(batch))
