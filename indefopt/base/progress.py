"""A progress bar on standard error that appears only once work has taken a while."""

import sys
from threading import Event, Lock, Thread
from typing import Self

DELAY = 2.0


class Progress:
    """Counts solved problems. Its clock keeps running during one long solve."""

    def __init__(self, shown: bool = False, title: str = "Training") -> None:
        self.title, self._done, self._expected = title, 0, 0
        self._lock, self._finished = Lock(), Event()
        self._painter = Thread(target=self._paint, daemon=True) if shown else None

    def expect(self, number: int) -> None:
        with self._lock:
            self._expected += number

    def advance(self, number: int = 1) -> None:
        with self._lock:
            self._done += number

    def _paint(self) -> None:
        if self._finished.wait(DELAY):
            return
        from tqdm import tqdm

        layout = "{desc}: {n_fmt} of {total_fmt} problems so far [{elapsed}]"
        terminal = sys.stderr.isatty()
        with tqdm(
            desc=self.title,
            total=self._expected,
            initial=self._done,
            bar_format=layout,
            leave=not terminal,
        ) as bar:
            bar.start_t -= DELAY
            while not self._finished.wait(0.5 if terminal else 10):
                bar.n, bar.total = self._done, self._expected
                bar.refresh()
            bar.n, bar.total = self._done, self._expected

    def __enter__(self) -> Self:
        if self._painter:
            self._painter.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._finished.set()
        if self._painter:
            self._painter.join()
