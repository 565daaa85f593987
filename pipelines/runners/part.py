"""Running one share of a job, as any scheduler can ask with --part."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar, cast

from tokenflow import storage
from tokenflow.console import results
from tokenflow.errors import PartDone, TokenflowError, UsageError
from tokenflow.pipelines.runners.local import SHARES, Local
from tokenflow.transforms.sharing import Sharing

F = TypeVar("F", bound=Callable[..., Any])


class Part(Local):
    """It takes no lock, and leaves the work folder to the run that finishes the job."""

    @contextmanager
    def working_in(self, folder: str | None) -> Iterator[None]:
        if folder is None:
            raise UsageError("--part is for count, train and encode, with an output to share.")
        self.folder, self.job = folder, replace(self.job, folder=folder)
        yield
        raise PartDone("This part had nothing to do.")

    def pass_over(self, output: object) -> None:
        raise PartDone(f"{output} exists, so this part did nothing. Add --overwrite to replace it.")

    def sharing(self) -> Sharing:
        (own, count), stage = self.running.part or (0, 1), self.running.stage
        shares = storage.join(self.folder, SHARES)
        if (stage or 1) > 1 and not storage.exists(shares):
            if getattr(self.running, "overwrite", False):  # then the output does not tell which
                raise PartDone("The job is finished, or has not begun. This part did nothing.")
            raise TokenflowError(f"No share of stage 1 is done. Run those before --stage {stage}.")
        storage.write(shares, str(count).encode())
        return Sharing(count, own, stage)


def or_a_part(command: F) -> F:
    """With `part`, the command has no result, and returns None."""

    @functools.wraps(command)
    def run(*arguments: Any, **settings: Any) -> Any:
        try:
            return command(*arguments, **settings)
        except PartDone as done:
            results.info(str(done))
            return None

    return cast(F, run)
