"""Any exception as short, printable text."""

import importlib
import os
import traceback
from collections.abc import Callable

from jobd.core.text import clip, one_line, printable

ERROR_LIMIT = 500
TRACEBACK_LIMIT = 8000
_OURS = (os.path.dirname(os.path.dirname(__file__)) + os.sep, importlib.__file__, "<frozen importlib")


def explain(error: BaseException, scrub: Callable[[str], str] = str) -> tuple[str, str]:
    """One line, and a traceback without the frames that led to the application's code."""
    kind = type(error).__name__
    try:
        message = str(error)
    except BaseException:
        message = "(its text could not be read)"
    try:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename.startswith(_OURS):  # reading one is slow
            frames = frames.tb_next
        report = traceback.TracebackException(type(error), error, frames)
        own = [frame for frame in report.stack if not frame.filename.startswith(_OURS)]
        report.stack = traceback.StackSummary.from_list(own)
        trace = "".join(report.format())
    except BaseException:
        trace = ""
    line = f"{kind}: {message}" if message else kind
    return (
        clip(one_line(clip(scrub(line), ERROR_LIMIT)), ERROR_LIMIT),
        clip(printable(clip(scrub(trace), TRACEBACK_LIMIT)), TRACEBACK_LIMIT),
    )
