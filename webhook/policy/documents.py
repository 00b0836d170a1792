"""The one reader of YAML and JSON, for policies and for dumps of cluster objects."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from webhook.model.errors import InputError
from webhook.policy.yaml_tree import MAX_DEPTH, TOO_DEEP, Layout, Path, TreeBuilder

_SPACE = re.compile(r"[ \t\r\n]*")
_JSON_START = re.compile(r"[ \t\r\n]*[{\[]")
# Text that was JSON for this long is broken JSON, and not worth a slow second reading as YAML.
_SURELY_JSON = 1 << 20


@dataclass(frozen=True)
class Located:
    """A value, with what it takes to say where it is written."""

    value: Any
    source: str
    layout: Layout
    path: Path = ()

    def at(self, *steps: str | int) -> "Located":
        """The value further in. Where there is none, its value is None and its line that of the nearest parent."""
        value = self.value
        for step in steps:
            if isinstance(value, list):
                value = value[step] if isinstance(step, int) and step < len(value) else None
            else:
                value = value.get(step) if isinstance(value, dict) else None
        return replace(self, value=value, path=(*self.path, *steps))

    def children(self) -> list["Located"]:
        if isinstance(self.value, dict):
            return [self.at(key) for key in self.value]
        return [self.at(index) for index in range(len(self.value))] if isinstance(self.value, list) else []

    def walk(self) -> Iterator["Located"]:
        """Everything inside, outermost first."""
        for child in self.children():
            yield child
            yield from child.walk()

    @property
    def blank(self) -> bool:
        return self.path in self.layout.blanks

    @property
    def position(self) -> str:
        lines, path = self.layout.lines, self.path
        return f"{self.source}:{next(lines[path[:n]] for n in range(len(path), -1, -1) if path[:n] in lines)}"

    def say(self, text: str) -> str:
        return f"{self.position}: {spell(self.path)}: {text}" if self.path else f"{self.position}: {text}"

    def error(self, problem: str) -> InputError:
        return InputError(self.say(problem))

    def embedded(self) -> list["Located"]:
        """The documents inside this string. Only in a `|` block are their lines also lines of the file."""
        if first_line := self.layout.blocks.get(self.path):
            return _located(self.value, self.source, first_line)
        return _located(self.value, f"{self.source} ({spell(self.path)})", 1)


def spell(path: Path) -> str:
    """Write a path like `rules[0].protect.annotations["example.com/keep"]`."""
    steps = (f".{step}" if str(step).isidentifier() else f"[{json.dumps(step, ensure_ascii=False)}]" for step in path)
    return "".join(steps).removeprefix(".")


def read_documents(data: bytes, source: str, limit: int) -> list[Any]:
    """The documents that are not empty, as JSON's types. Keys and timestamps are strings, as are `no` and `010`."""
    text = _decode(data, source, limit)
    if _JSON_START.match(text) and (documents := _json_documents(text, source)) is not None:
        return documents
    return [value for value, _ in TreeBuilder(text, source, as_written=False).documents()]


def read_located(data: bytes, source: str, limit: int) -> list[Located]:
    """Likewise, with lines. Every scalar but null is the text as written: only a schema knows what `1.10` means."""
    return _located(_decode(data, source, limit), source, 1)


def _located(text: str, source: str, first_line: int) -> list[Located]:
    builder = TreeBuilder(text, source, first_line, as_written=True)
    return [Located(value, source, layout) for value, layout in builder.documents()]


def _decode(data: bytes, source: str, limit: int) -> str:
    if len(data) > limit:
        raise InputError(f"{source}: larger than the limit of {limit:,} bytes")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}:{line}: not valid {error.encoding.upper()} text; save the file as UTF-8") from error


class _DuplicateKeyError(Exception):
    pass


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise _DuplicateKeyError
    return mapping


def _json_documents(text: str, source: str) -> list[Any] | None:
    """One JSON value or several in a row. None: it is YAML, or has a fault that the YAML reader will name."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique)
    documents, start = [], _after_space(text, 0)

    def line() -> int:
        return text.count("\n", 0, start) + 1

    while start < len(text):
        try:
            document, end = decoder.raw_decode(text, start)
        except _DuplicateKeyError as error:
            # The JSON decoder does not say where it is, so the YAML reader is asked to stumble on the same key.
            next(TreeBuilder(text[start:], source, line(), as_written=False).documents())
            raise InputError(f"{source}:{line()}: this document has a duplicate key") from error
        except RecursionError as error:
            raise InputError(f"{source}:{line()}: {TOO_DEEP}") from error
        except json.JSONDecodeError as error:
            if error.pos < _SURELY_JSON or text.startswith("---", start):
                return None
            raise InputError(f"{source}:{error.lineno}: not valid JSON: {error.msg}; is it cut short?") from error
        except ValueError as error:
            raise InputError(f"{source}:{line()}: this document has a number of thousands of digits") from error
        if _too_deep(document):
            raise InputError(f"{source}:{line()}: {TOO_DEEP}")
        if document is not None:
            documents.append(document)
        start = _after_space(text, end)
    return documents


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _too_deep(document: Any) -> bool:
    level: list[Any] = [[document]]
    for _ in range(MAX_DEPTH + 1):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if type(inner) is dict or type(inner) is list
        ]
        if not level:
            return False
    return True
