"""Films a program through its windows, and ends it when the film is long enough."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from taichi_lite._base.signals import handling, held_back, is_main_thread
from taichi_lite._gui import recording
from taichi_lite.tools._film import Film
from taichi_lite.tools._progress import Progress

_GRACE = 2.0  # seconds that the program's other threads get to end by themselves


def _uninterrupted() -> contextlib.AbstractContextManager[None]:
    """Holds back Ctrl-C and `kill`, which would leave half a frame or half a file."""
    return held_back(signal.SIGINT, signal.SIGTERM)


def _exit_on_signal(number: int, frame: object = None) -> NoReturn:
    sys.exit(128 + number)  # as a shell reports it


def _exit_at_once(status: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    os._exit(status)


class Recorder:
    """Films one window at a time: the first to show a frame, for as long as it is open."""

    def __init__(self, film: Film, frames: int | None) -> None:
        self._film, self._frames = film, frames
        self._progress = Progress(frames)
        self._window: Callable[[], object] = lambda: None
        self._has_skipped_a_window = False
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._status: int | None = None  # for the process to exit with, once the film is closed

    def run(self, program: Callable[[], None]) -> None:
        """A program that fails keeps its traceback and exit status, and the frames so far."""
        try:
            with recording.sent_to(self._add_frame), handling(signal.SIGTERM, _exit_on_signal):
                program()
        except KeyboardInterrupt:
            _exit_on_signal(signal.SIGINT)
        except SystemExit as request:
            if request.code:
                raise
        finally:
            self._close()
        if self._status:
            sys.exit(self._status)

    def _add_frame(self, window: object, rows: Callable[[], NDArray[np.uint8]]) -> None:
        if os.getpid() != self._process:
            return
        with self._lock:
            if self._status is not None:  # the program caught its SystemExit, and went on
                _exit_at_once(self._status)
            if not self._follows(window):
                return
            frame = rows()
            try:
                with _uninterrupted():
                    self._film.add(frame)
            except (OSError, RuntimeError) as error:
                self._end_program(error)
            self._progress.show(self._film.frames)
            if self._film.frames == self._frames:
                self._end_program()

    def _follows(self, window: object) -> bool:
        if not getattr(self._window(), "running", False):
            self._window = weakref.ref(window)
        if self._window() is not window and not self._has_skipped_a_window:
            self._has_skipped_a_window = True
            self._progress.say("Several windows are open, and only the first is filmed.")
        return self._window() is window

    def _end_program(self, error: Exception | None = None) -> NoReturn:
        self._close(error)
        status = self._status or 0
        if not is_main_thread():  # where SystemExit would end only this thread
            _exit_at_once(status)
        threading.Thread(target=self._outwait_threads, args=[status], daemon=True).start()
        sys.exit(status)

    @staticmethod
    def _outwait_threads(status: int) -> None:
        """Python does not exit while a thread runs, and one may be waiting for the next frame."""
        threading.main_thread().join()
        for thread in threading.enumerate():
            if not thread.daemon:
                thread.join(_GRACE)
                if thread.is_alive():
                    _exit_at_once(status)

    def _close(self, error: Exception | None = None) -> None:
        if os.getpid() != self._process:
            return
        with self._lock, _uninterrupted():
            if self._status is not None:
                return
            film = self._film
            try:
                film.close()
            except (OSError, RuntimeError) as failure:
                error = error or failure
            self._status = int(error is not None or not film.frames)
            if error is not None:
                self._progress.say(f"error: cannot record {film.path}: {error}")
            elif not film.frames:
                self._progress.say(
                    f"error: the program showed no frame, so {film.path} is not written. "
                    "A frame is a call of show() on a ti.GUI or a ti.ui.Window."
                )
            else:
                count = f"{film.frames} frame{'s' * (film.frames > 1)}"
                is_short = self._frames is not None and film.frames < self._frames
                note = f"; the program ended before frame {self._frames}" if is_short else ""
                self._progress.say(f"Saved {count} to {film.path}{note}")
