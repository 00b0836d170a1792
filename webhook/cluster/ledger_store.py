"""The ledger's ConfigMap: followed by a watch, written by compare-and-swap, and put back if it is lost."""

import asyncio
import logging
from collections.abc import Callable

import msgspec

from webhook.cluster.client import ApiError, Client, Json
from webhook.cluster.watch import Watch
from webhook.ledger.format import (
    CONFIG_MAP,
    LEDGER_KEY,
    NewerFormatError,
    decode_document,
    decode_freeze,
    encode_document,
)
from webhook.ledger.ledger import Ledger
from webhook.model.errors import InputError

log = logging.getLogger(__name__)

_TIMEOUT = 3.0
# A replica that did not see the ledger's last state lets one that did put it back first.
_DEFERENCE = 0.5
_DAMAGED_KEY = "damaged.txt"


class LedgerStore:
    def __init__(self, client: Client, namespace: str, stale_after: float) -> None:
        self.ledger = Ledger()
        self.size = 0
        # Why the ledger can be neither trusted nor written, if so.
        self.problem: str | None = "the guard is still reading its ledger"
        self.listeners: list[Callable[[], None]] = []
        # Given what we knew of a ledger that somebody else has made again, perhaps from less.
        self.on_replaced: Callable[[Ledger], None] = lambda _: None
        self.on_restored: Callable[[str], None] = lambda _: None
        self._client, self.namespace = client, namespace
        self._collection = f"/api/v1/namespaces/{namespace}/configmaps"
        self._path = f"{self._collection}/{CONFIG_MAP}"
        self.watch = Watch(
            client, self._collection, self, stale_after, {"fieldSelector": f"metadata.name={CONFIG_MAP}"}
        )
        self._object: Json = {"metadata": {}, "data": {}}
        self._missing = self._in_listing = self._saw_last_state = False
        self._needs_repair = asyncio.Event()
        self._writing: tuple[str, Ledger] | None = None

    @property
    def version(self) -> str:
        return str(self._object["metadata"].get("resourceVersion", ""))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.watch.run())
            while True:
                await self._needs_repair.wait()
                await asyncio.sleep(0 if self._saw_last_state else _DEFERENCE)
                try:
                    if self._needs_repair.is_set():
                        await self._repair()
                except ApiError as error:
                    log.warning("cannot write the ledger: %s", error)
                    await asyncio.sleep(1)

    async def write(self, ledger: Ledger, text: str, version: str) -> bool:
        """Store a ledger if the stored one is still `version`. False: it was not, and the newer one has been read."""
        if version == self.version:
            self._writing = text, ledger
            try:
                self._adopt(await self._client.replace(self._path, self._holding({LEDGER_KEY: text}), _TIMEOUT))
                return True
            except ApiError as error:
                if error.status != 409:
                    raise
            finally:
                self._writing = None
        if version == self.version:
            await self.refresh()
        return False

    async def refresh(self) -> None:
        """Read it live. If it is missing, the watch will say so, and with the last state, which a read cannot."""
        before = self.version
        found = await self._client.json("GET", self._path, timeout=_TIMEOUT)
        # Where nothing else came meanwhile, a read is right even if versions went back, as after an etcd restore.
        self._adopt(found, newest=before == self.version)

    # The watch's sink

    def begin_listing(self) -> None:
        self._in_listing = False

    def put(self, item: msgspec.Raw) -> None:
        self._in_listing = True
        self._adopt(msgspec.json.decode(item))

    def delete(self, item: msgspec.Raw) -> None:
        if self._adopt(msgspec.json.decode(item)):
            self._lose(saw_last_state=True)

    async def end_listing(self) -> None:
        if not self._in_listing:
            self._lose(saw_last_state=False)

    def _lose(self, *, saw_last_state: bool) -> None:
        self._missing, self._saw_last_state = True, saw_last_state
        self.problem = f"the ledger ({self.namespace}/{CONFIG_MAP}) is missing and is being made again"
        self._needs_repair.set()

    def _adopt(self, found: Json, *, newest: bool = False) -> bool:
        """Take this as the stored state, unless we have a later one: the watch runs behind our own writes."""
        version, old_uid = found["metadata"]["resourceVersion"], self._object["metadata"].get("uid")
        if (version == self.version and not self._missing) or not (newest or _is_later(version, self.version)):
            return False
        data = found.setdefault("data", {})
        self._object, self._missing, self.size = found, False, sum(map(len, data.values()))
        self._needs_repair.clear()
        before, text = self.ledger, data.get(LEDGER_KEY, "")
        try:
            ours = self._writing[1] if self._writing and self._writing[0] == text else None
            self.ledger = ours or Ledger(decode_document(text))
        except InputError as error:
            self.problem = str(error)
            if not isinstance(error, NewerFormatError):
                self._saw_last_state = old_uid is not None
                self._needs_repair.set()
            return True
        try:
            self.ledger.freeze, self.problem = decode_freeze(data), None
        except InputError as error:
            self.problem = f"{error}; `drainguard unfreeze` removes it"
        for listener in self.listeners:
            listener()
        if old_uid not in (None, found["metadata"]["uid"]):
            self.on_replaced(before)
        return True

    async def _repair(self) -> None:
        text, problem = encode_document(self.ledger.document), self.problem
        try:
            if self._missing:
                existed = bool(self.version)
                metadata = {"name": CONFIG_MAP, "labels": {"app.kubernetes.io/name": "drainguard"}}
                data = {LEDGER_KEY: text, **self._object["data"]}
                self._adopt(
                    await self._client.json("POST", self._collection, {"metadata": metadata, "data": data}), newest=True
                )
                if existed:
                    self.on_restored("the ledger was deleted, and has been restored from memory")
            else:
                damaged = self._object["data"].get(LEDGER_KEY, "")[:20_000]
                body = self._holding({LEDGER_KEY: text, _DAMAGED_KEY: damaged})
                self._adopt(await self._client.json("PUT", self._path, body))
                self.on_restored(f"{problem}; restored from memory, with the start of the old text in {_DAMAGED_KEY}")
        except ApiError as error:
            if error.status != 409:
                raise
            await self.refresh()

    def _holding(self, data: dict[str, str]) -> Json:
        # An empty entry drops the record of field managers, which the API server would otherwise update every time.
        metadata = {**self._object["metadata"], "managedFields": [{}]}
        return {**self._object, "metadata": metadata, "data": {**self._object["data"], **data}}


def _is_later(version: str, other: str) -> bool:
    # Versions of one resource are decimal numbers. Compare-and-swap does not rest on this; only promptness does.
    return (len(version), version) > (len(other), other)
