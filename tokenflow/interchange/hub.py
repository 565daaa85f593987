"""Files of a model on the Hugging Face Hub."""

import re
from contextlib import suppress
from pathlib import Path

from tokenflow.errors import DataError

_NAME = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@(\w[\w.-]*(?:/\w[\w.-]*)*))?", re.ASCII)


def is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def find(name: str, file: str) -> str | None:
    """A local copy of the file of `MODEL` or `MODEL@REVISION`, if it can be had.

    What is in the cache is used without asking the Hub: that is a second faster, and a job that
    resumes keeps the tokenizer that it began with.
    """
    from huggingface_hub import constants

    model, _, revision = name.partition("@")
    cache = Path(constants.HF_HUB_CACHE, "models--" + model.replace("/", "--"))
    reference = cache / "refs" / (revision or "main")
    commit = reference.read_text().strip() if reference.is_file() else revision
    if commit and (cached := cache / "snapshots" / commit / file).is_file():
        return str(cached)
    if not (commit and (cache / "snapshots" / commit).is_dir()):
        return _download(model, revision or None, file)
    if (absent := cache / ".no_exist" / commit / file).is_file():
        return None
    # Of the cached commit, or the cache would move on to a newer one.
    return _download(model, commit, file, absent)


def _download(
    model: str, revision: str | None, file: str, absent: Path | None = None
) -> str | None:
    from huggingface_hub import constants, errors, hf_hub_download

    try:
        return hf_hub_download(model, file, revision=revision)
    except errors.LocalEntryNotFoundError as error:
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        if absent and status == 404:
            with suppress(OSError):  # the client leaves this note only if a server names the commit
                absent.parent.mkdir(parents=True, exist_ok=True)
                absent.touch()
        if constants.HF_HUB_OFFLINE or status in (401, 403, 404):
            return None
        # Going on without the file could choose another end marker.
        raise DataError(
            f"There is no file or folder {model}, and the Hugging Face Hub cannot be reached for "
            f"its {file}. Check the network, or set HF_HUB_OFFLINE=1 to use only the cache."
        ) from None
    except errors.EntryNotFoundError:
        return None
    except errors.GatedRepoError:
        raise DataError(
            f"{model} is gated. Accept its terms on the Hugging Face Hub, then set HF_TOKEN."
        ) from None
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError):
        raise DataError(
            f"There is no file or folder {model}, nor such a model or revision on the Hugging Face "
            "Hub. Check the spelling; for a private model, set HF_TOKEN."
        ) from None
    except errors.HfHubHTTPError as error:
        raise DataError(f"Cannot download {model}: {str(error).splitlines()[0]}") from None
