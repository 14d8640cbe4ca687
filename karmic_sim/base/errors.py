"""The errors that a user can cause. The command line prints these without a traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class KarmicError(Exception):
    """Base of every error that the package raises on purpose.

    Examples
    --------
    >>> import karmic_sim as km
    >>> try:
    ...     km.Gaussian(prior=2)
    ... except km.KarmicError as error:
    ...     print(error)
    prior must be ...
    """


class SpecificationError(KarmicError, ValueError):
    """A study, law, metric or model is declared in a way that cannot work."""


class DataError(KarmicError, ValueError):
    """The data do not suit the model."""


class OneClassError(DataError):
    """The response takes a single value."""


class SeparationError(DataError):
    """A hyperplane separates the classes, so the maximum likelihood estimate does not exist."""


class SeparationWarning(UserWarning):
    """A fit to separated classes was kept, in a study or in a fold."""


class StoreError(KarmicError):
    """Stored results cannot be read or written."""


class RunError(KarmicError):
    """A run cannot go on: its cluster is gone, or every replication fails."""


def unknown(what: str, given: object, choices: Iterable[str]) -> SpecificationError:
    """The error for a name that is not among `choices`, which it lists."""
    valid = list(choices)
    close = difflib.get_close_matches(str(given), valid, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return SpecificationError(f"unknown {what} {given!r}.{hint} Choose from: {', '.join(valid)}.")


@contextmanager
def blamed(where: str) -> Iterator[None]:
    """Turn whatever a declared item raises into one error that says which item it was."""
    try:
        yield
    except KarmicError as error:
        raise SpecificationError(f"{where}: {error}") from error.__cause__
    except Exception as error:
        raise SpecificationError(f"{where} raised {type(error).__name__}: {error}") from error
