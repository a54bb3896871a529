"""How an attempt ended, as its last frame tells it: well, pruned, or with an error that holds no secret."""

import traceback

from ..protocol.content import Goodbye
from .exits import is_failure
from .health.stacks import signal_behind, with_cell_names
from .values.flatten import as_text
from .values.redaction import without_key, without_secrets

_LONGEST_ERROR = 2_000
_LONGEST_TRACEBACK = 20_000


def goodbye_after(now: float, error: BaseException | None, secret: str) -> Goodbye:
    if error is None or not is_failure(error):
        return Goodbye(now)
    if isinstance(error, SystemExit) and is_failure(error.__context__):
        error = error.__context__ or error
    # Optuna stops a trial with an exception. It goes by name, since Optuna need not be installed.
    if any(kind.__name__ in ("TrialPruned", "Pruned") for kind in type(error).__mro__):
        return Goodbye(now, pruned=True)
    summary, details = (
        as_text(without_secrets(without_key(with_cell_names("".join(lines)), secret)))
        for lines in (traceback.format_exception_only(error), traceback.format_exception(error))
    )
    return Goodbye(now, summary.strip()[:_LONGEST_ERROR], details[-_LONGEST_TRACEBACK:], signal_behind(error))
