"""A DuckDB that fetches nothing. Users' names and paths are only ever its parameters."""

from __future__ import annotations

import glob
import re
import tempfile
from concurrent import futures
from pathlib import Path
from typing import Any

from cmcore._io.paths import extra

_PAUSE = 0.1  # seconds; on Windows, Ctrl-C is seen only between waits


class EngineError(ValueError):
    """With DuckDB's own text, which a source turns into a cause."""

    @property
    def gist(self) -> str:
        return str(self).partition("Error: ")[2].partition("\n")[0].strip() or str(self)


class Engine:
    def __init__(self) -> None:
        self._duckdb, self._folder = extra("duckdb"), tempfile.TemporaryDirectory(prefix="cmcore-")
        self.folder, self._values = Path(self._folder.name), dict[str, Any]()
        self._worker = futures.ThreadPoolExecutor(1)
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self._connection = self._duckdb.connect(
            config=offline | {"temp_directory": self._folder.name}
        )
        self._connection.execute(
            "SET enable_progress_bar = true; SET enable_progress_bar_print = false"
        )

    def bind(self, value: Any) -> str:
        """What stands for the value in any later query."""
        self._values[name := f"v{len(self._values)}"] = value
        return f"${name}"

    def bind_path(self, path: Path) -> str:
        return self.bind(glob.escape(str(path.resolve())))

    def rows(self, query: str) -> list[Any]:
        return list(self._run(query, "fetchall"))

    def columns(self, query: str) -> list[Any]:
        """As NumPy arrays."""
        return list(self._run(query, "fetchnumpy").values())

    def _run(self, query: str, fetch: str) -> Any:
        values = {name: self._values[name] for name in re.findall(r"\$(v\d+)", query)}
        # On Ctrl-C in its own thread, DuckDB may wait for its other threads without stopping them.
        running = self._worker.submit(
            lambda: getattr(self._connection.execute(query, values), fetch)()
        )
        try:
            while not running.done():
                futures.wait([running], _PAUSE)
            return running.result()
        except (self._duckdb.Error, RuntimeError) as error:
            raise EngineError(str(error)) from None
        finally:
            self._stop(running)

    def _stop(self, running: futures.Future[Any]) -> None:
        while not running.done():
            self._connection.interrupt()
            futures.wait([running], _PAUSE)

    def percent_done(self) -> float:
        """Of the running query; another thread may ask."""
        return max(float(self._connection.query_progress()), 0.0)

    def close(self) -> None:
        self._connection.interrupt()
        self._worker.shutdown()
        self._connection.close()
        self._folder.cleanup()
