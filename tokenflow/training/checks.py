"""The checks of settings that need to know the algorithm. They run before any work."""

from tokenflow.algorithms.base import Needs, name_of
from tokenflow.algorithms.table import ALGORITHMS, resolve
from tokenflow.errors import UsageError
from tokenflow.settings import Selecting, TrainSettings
from tokenflow.settings.encoding import GENERAL_ENCODERS
from tokenflow.training.extend import prepared
from tokenflow.training.languages import with_dev_read


def checked(settings: TrainSettings, where: str = "") -> TrainSettings:
    """The settings with `extend` and `dev` loaded. `where` names their file.

    Checking them again changes nothing.
    """
    try:
        _check_options(settings)
        _check_needs(settings)
        return with_dev_read(prepared(settings))
    except UsageError as error:
        if where:
            raise UsageError(f"{where}: {error}") from None
        raise


def needs(settings: TrainSettings) -> Needs:
    return resolve(settings.algorithm).needs(settings)


def refuse_counts(settings: TrainSettings) -> None:
    """Call this if an input is counts, which not every algorithm can learn from."""
    if needs(settings).data == "text":
        raise UsageError(
            "Tokens that span words cannot be learned from counts. "
            "Give the text to `tokenflow train`, or change the algorithm."
        )


def _check_options(settings: TrainSettings) -> None:
    algorithm, chosen = resolve(settings.algorithm), name_of(settings.algorithm)
    for option, field in TrainSettings.model_fields.items():
        takers = [name for name, other in ALGORITHMS.items() if option in other.OPTIONS]
        is_foreign = takers and option not in algorithm.OPTIONS
        if is_foreign and getattr(settings, option) != field.default:
            raise UsageError(
                f"{option} is an option of {' and '.join(takers)}, not of {chosen}. "
                "Leave it out, or change the algorithm."
            )
    if "cap_divisor" in settings.model_fields_set and settings.batches != "wide":
        raise UsageError("cap_divisor sizes wide batches. Give it with --batches wide.")
    usable = dict.fromkeys([algorithm.ENCODER, *GENERAL_ENCODERS])
    if settings.encoder and algorithm.ENCODER and settings.encoder not in usable:
        raise UsageError(
            f"The encoder {settings.encoder} cannot run a {chosen} vocabulary. "
            f"Use {', '.join(usable)}."
        )


def _check_needs(settings: TrainSettings) -> None:
    needed = needs(settings)
    if needed.data != "nothing" and not settings.vocab_size:
        raise UsageError("The setting vocab_size is required, as in --vocab-size 32768.")
    least = needed.least_size + settings.reserved
    if min(settings.vocab_size, default=least) < least:
        raise UsageError(
            f"vocab_size {min(settings.vocab_size)} is too small: the {needed.least_size} ids of "
            f"bytes, the stop list and the special tokens need at least {least}."
        )
    selecting = list(settings.only(Selecting).model_dump(exclude_defaults=True))
    if needed.data == "text" and selecting:
        chosen = name_of(settings.algorithm)
        raise UsageError(f"{selecting[0]} is for counts, and {chosen} uses none. Leave it out.")
