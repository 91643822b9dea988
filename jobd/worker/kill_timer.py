"""A kernel timer that kills this process, whatever state it and its daemon are in."""

import ctypes
import signal
import time

_SIGEV_SIGNAL = 0
_TIMER_ABSTIME = 1


class _Event(ctypes.Structure):
    _fields_ = (
        ("value", ctypes.c_void_p),
        ("signal", ctypes.c_int),
        ("notify", ctypes.c_int),
        ("padding", ctypes.c_byte * 64),
    )


class KillTimer:
    def __init__(self) -> None:
        self._library = ctypes.CDLL("librt.so.1", use_errno=True)
        self._deadline = 0.0
        self._timer = ctypes.c_void_p()
        event = _Event(signal=signal.SIGKILL, notify=_SIGEV_SIGNAL)
        if self._library.timer_create(time.CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(self._timer)):
            raise OSError(ctypes.get_errno(), "timer_create failed")

    def set(self, deadline: float) -> None:
        """On the monotonic clock; 0 turns it off."""
        self._deadline = deadline
        interval_and_value = (ctypes.c_long * 4)(0, 0, int(deadline), int(deadline % 1 * 1e9))
        self._library.timer_settime(self._timer, _TIMER_ABSTIME, interval_and_value, None)

    def set_no_later_than(self, deadline: float) -> None:
        self.set(min(self._deadline or deadline, deadline))
