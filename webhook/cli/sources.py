"""Where objects come from: dumps, which are read whole, or a cluster, which is asked for no more than is needed."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from webhook.cli.options import read_file
from webhook.forecast.dump import MAX_DUMP_BYTES, Dump
from webhook.model.errors import InputError
from webhook.model.query import Query
from webhook.model.snapshot import Snapshot

if TYPE_CHECKING:
    from webhook.cluster.session import Session

# Beyond this many queries for one kind, a single listing is less work for the API server.
_MOST_QUERIES = 60
_DUMP_SUFFIXES = (".yaml", ".yml", ".json")


class Source(Protocol):
    name: str
    snapshot: Snapshot
    # The namespace that is meant where none is given.
    namespace: str
    # How many queries have been made, and what is wrong with the objects that were left out.
    reads: int
    unreadable: list[str]
    # Shows on a terminal what is going on.
    progress: Callable[[str], None]

    def read(self, queries: Sequence[Query]) -> dict[Query, str]:
        """Bring the objects into the snapshot. Returns why, for each query that cannot be answered."""

    def config_map(self, namespace: str, name: str) -> dict[str, str] | str:
        """Its data, or why there is none."""

    def whoami(self) -> tuple[str, tuple[str, ...]] | None: ...


@contextmanager
def open_source(files: Sequence[str] | None, kubeconfig: Path | None, context: str | None) -> Iterator[Source]:
    with _progress() as progress:
        if files:
            yield _Dumps(files, progress)
            return
        from webhook.cluster.session import open_session

        with open_session(kubeconfig, context) as session:
            yield _Cluster(session, progress)


class _Dumps:
    name, namespace, reads = "the dump", "default", 0

    def __init__(self, files: Sequence[str], progress: Callable[[str], None]) -> None:
        self._dump, self.progress = Dump(), progress
        self.unreadable: list[str] = []
        for file in files:
            if file == "-":
                self._dump.add(sys.stdin.buffer.read(MAX_DUMP_BYTES + 1), "<stdin>")
            for path in _files_at(Path(file)) if file != "-" else ():
                progress(f"Reading {path.name!r}")
                self._dump.add(read_file(path, "dump", MAX_DUMP_BYTES), str(path))
        if not self._dump.kinds and not self._dump.config_maps:
            raise InputError(f"no pods, nodes or other objects that drainguard reads in {', '.join(files)}")
        self.snapshot = self._dump.snapshot()

    def read(self, queries: Sequence[Query]) -> dict[Query, str]:
        return {query: f"the dump has no {query.kind}" for query in queries if query.kind not in self._dump.kinds}

    def config_map(self, namespace: str, name: str) -> dict[str, str] | str:
        manifest = self._dump.config_maps.get((namespace, name))
        return f"the dump has no {name}" if manifest is None else _data_of(manifest, name)

    def whoami(self) -> None:
        return None


class _Cluster:
    name = "the cluster"

    def __init__(self, session: "Session", progress: Callable[[str], None]) -> None:
        self._session, self.progress = session, progress
        self.snapshot, self.namespace, self.reads = Snapshot(), session.namespace, 0
        self.unreadable: list[str] = []
        self._done: set[Query] = set()
        self._forbidden: dict[Query, str] = {}

    def read(self, queries: Sequence[Query]) -> dict[Query, str]:
        counts = Counter(query.kind for query in set(queries) if self._is_new(query))
        wide = {Query(kind) for kind, count in counts.items() if count > _MOST_QUERIES or Query(kind) in queries}
        # Whole kinds first. Rights that do not reach that far may still cover the narrower queries.
        for batch in (wide, set(queries)):
            self._fetch([query for query in batch if self._is_new(query)])
        return {query: self._forbidden[query] for query in queries if query in self._forbidden}

    def config_map(self, namespace: str, name: str) -> dict[str, str] | str:
        from webhook.cluster.session import ForbiddenError

        try:
            manifest = self._session.config_map(namespace, name)
        except ForbiddenError:
            return f"you may not read {namespace}/{name}"
        return f"{namespace}/{name} does not exist" if manifest is None else _data_of(manifest, name)

    def whoami(self) -> tuple[str, tuple[str, ...]] | None:
        return self._session.whoami()

    def _is_new(self, query: Query) -> bool:
        covering = (query, Query(query.kind), Query(query.kind, query.namespace))
        return query not in self._forbidden and self._done.isdisjoint(covering)

    def _fetch(self, queries: list[Query]) -> None:
        reading = self._session.read(queries, lambda count: self.progress(f"Reading: {count:,} objects"))
        for view in reading.views:
            self.snapshot.put(view)
        for query in reading.forbidden:
            where = f" in the namespace {query.namespace}" if query.namespace else " across the cluster"
            self._forbidden[query] = f"you may not {'get' if query.name else 'list'} {query.kind} objects{where}"
        self._done.update(query for query in queries if query not in reading.forbidden)
        self.unreadable += reading.unreadable
        self.reads += len(queries)


def _files_at(path: Path) -> list[Path]:
    return sorted(each for each in path.glob("*") if each.suffix in _DUMP_SUFFIXES) if path.is_dir() else [path]


def _data_of(manifest: dict[str, Any], name: str) -> dict[str, str]:
    data = manifest.get("data") or {}
    if not isinstance(data, dict) or not all(isinstance(value, str) for value in data.values()):
        raise InputError(f"the data of the ConfigMap {name} must be text under each key")
    return data


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Reading") as status:
        yield lambda text: status.update(Text(text))
