"""`jobd run` execs this, so that the command line's libraries don't stay in the daemon's memory."""

import os
import sys

from msgspec import json

from jobd.core.errors import JobdError, exit_code
from jobd.core.text import printable
from jobd.daemon.daemon import Daemon
from jobd.daemon.options import RunOptions

try:
    code = Daemon(json.decode(sys.argv[1], type=RunOptions)).run()
except JobdError as error:
    print(printable(str(error)), file=sys.stderr, flush=True)
    code = exit_code(error)
except BaseException:
    sys.excepthook(*sys.exc_info())
    code = 1
os._exit(code)  # a plain exit would wait for any worker left, and for a thread that is stuck
