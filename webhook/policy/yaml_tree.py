"""From the YAML parser's events to values.

PyYAML's own loaders recurse (in C, to a crash), let a second key replace the first, and read `no`, `010` and `1:30`
as false, 8 and 90. Taking the events one by one avoids all that, and needs no tree of nodes beside the values.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from sys import intern
from typing import Any

import yaml

from webhook.model.errors import InputError

MAX_DEPTH = 100
# Aliases may stand for this many values in all, or for one a character in a longer dump.
MAX_ALIASED_VALUES = 100_000
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"

Path = tuple[str | int, ...]

_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_NUMBER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,18})(\.[0-9]+(?:[eE][-+]?[0-9]{1,2})?)?")
_STANDARD_TAG = "tag:yaml.org,2002:"
_MERGE = object()
_NO_BREAK_SPACE = "a no-break space (U+00A0) stands where a space belongs; retype it"
_SLIPS = (
    (r" *\t(?![\t ]*[\"{}\[\]])", "this line is indented with a tab; use spaces"),
    (r" *```", "remove the ``` lines around the text"),
    (r"\s*(//|/\*)", "comments start with #"),
    (r"[^#]*\xa0", _NO_BREAK_SPACE),
)


@dataclass
class Layout:
    """Where a document's values are written."""

    lines: dict[Path, int] = field(default_factory=dict)
    # Keys with nothing after them, as opposed to `null`.
    blanks: set[Path] = field(default_factory=set)
    # For each `|` block, the line on which its text begins.
    blocks: dict[Path, int] = field(default_factory=dict)


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not come yet."""

    value: Any
    anchor: str | None
    values_before: int
    height: int = 1
    key: Any = None
    merged: dict[str, Any] | None = None


class TreeBuilder:
    """Reads one stream. With `as_written`, scalars other than null stay text and the layout is recorded."""

    def __init__(self, text: str, source: str, first_line: int = 1, *, as_written: bool) -> None:
        self._text, self._source, self._first_line, self._as_written = text, source, first_line, as_written
        self._alias_limit = MAX_ALIASED_VALUES if as_written else max(MAX_ALIASED_VALUES, len(text))
        self._stack: list[_Open] = []
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = self._aliased = 0
        self._layout = Layout()
        self._root: Any = None

    def documents(self) -> Iterator[tuple[Any, Layout]]:
        """Each document that is not empty."""
        try:
            for event in yaml.parse(self._text, _PARSER):
                kind = type(event)
                if kind is yaml.ScalarEvent:
                    self._scalar(event)
                elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                    self._open(event, {} if kind is yaml.MappingStartEvent else [])
                elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                    self._close(event)
                elif kind is yaml.AliasEvent:
                    self._alias(event)
                elif kind is yaml.DocumentEndEvent:
                    if self._root is not None:
                        yield self._root, self._layout
                    self._root, self._layout, self._anchors = None, Layout(), {}
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from error
        except yaml.reader.ReaderError as error:
            found = yaml.reader.Reader.NON_PRINTABLE.search(self._text)
            line = self._first_line + self._text.count("\n", 0, found.start() if found else 0)
            raise InputError(f"{self._source}:{line}: not YAML or JSON: it holds a control character") from error

    def _scalar(self, event: Any) -> None:
        text = event.value
        plain = not event.style if event.tag is None else self._standard_tag(event) in ("null", "bool", "int", "float")
        # Pasted from a web page, it would become part of a glob that then matches nothing.
        if self._as_written and plain and "\xa0" in (text[:1], text[-1:]):
            raise self._error(event, _NO_BREAK_SPACE)
        top = self._stack[-1] if self._stack else None
        if top is not None and top.key is None and type(top.value) is dict:
            self._key(top, _MERGE if plain and text == "<<" else intern(text), event)
            value = text
        else:
            value = self._resolve(text) if plain else text
            if self._as_written:
                self._record(event)
                if plain and not text:
                    self._layout.blanks.add(self._path())
                elif event.style == "|":
                    self._layout.blocks[self._path()] = self._line(event) + 1
            self._values += 1
            self._add(value, 0, event)
        if event.anchor:
            self._anchors[event.anchor] = (value, 1, 0)

    def _resolve(self, text: str) -> Any:
        if text in _NULLS:
            return None
        if self._as_written:
            return text
        if number := _NUMBER.fullmatch(text):
            return float(text) if number[1] else int(text)
        return _BOOLEANS.get(text, text)

    def _key(self, top: _Open, key: Any, event: Any) -> None:
        if key in top.value or (key is _MERGE and top.merged is not None):
            name = "<<" if key is _MERGE else key
            first = self._layout.lines.get((*self._path()[:-1], name))
            raise self._error(event, f"duplicate key {name!r}" + (f", first given on line {first}" if first else ""))
        top.key = key
        if self._as_written:
            self._record(event)

    def _open(self, event: Any, value: Any) -> None:
        self._expect_value(event)
        if event.tag is not None:
            self._standard_tag(event)
        if len(self._stack) >= MAX_DEPTH:
            raise self._error(event, TOO_DEEP)
        if self._as_written:
            self._record(event)
        self._stack.append(_Open(value, event.anchor, self._values))
        self._values += 1

    def _close(self, event: Any) -> None:
        done = self._stack.pop()
        value = {**done.merged, **done.value} if done.merged else done.value
        if done.anchor:
            self._anchors[done.anchor] = (value, self._values - done.values_before, done.height)
        self._add(value, done.height, event)

    def _alias(self, event: Any) -> None:
        if event.anchor not in self._anchors:
            problem = f"*{event.anchor} is an alias, but no complete &{event.anchor} comes before it"
            raise self._error(event, f'{problem}; if it is a glob, quote it: "*{event.anchor}"')
        self._expect_value(event)
        value, size, height = self._anchors[event.anchor]
        self._values += size
        self._aliased += size
        if self._aliased > self._alias_limit:
            raise self._error(event, f"aliases stand for more than {self._alias_limit:,} values")
        if len(self._stack) + height > MAX_DEPTH:
            raise self._error(event, TOO_DEEP)
        if self._as_written:
            self._record(event)
        self._add(value, height, event)

    def _add(self, value: Any, height: int, event: Any) -> None:
        if not self._stack:
            self._root = value
            return
        top = self._stack[-1]
        if height >= top.height:
            top.height = height + 1
        if top.key is None:
            top.value.append(value)
        elif top.key is _MERGE:
            sources = value if isinstance(value, list) else [value]
            if not all(isinstance(each, dict) for each in sources):
                raise self._error(event, "<< takes a mapping or a list of mappings")
            top.merged = {key: each[key] for each in reversed(sources) for key in each}
        else:
            top.value[top.key] = value
        top.key = None

    def _expect_value(self, event: Any) -> None:
        if self._stack and self._stack[-1].key is None and type(self._stack[-1].value) is dict:
            raise self._error(event, "a key must be plain text; if this is a template, render it first")

    def _standard_tag(self, event: Any) -> str:
        tag: str = event.tag
        name = tag.removeprefix(_STANDARD_TAG)
        if name not in ("str", "null", "bool", "int", "float", "timestamp", "binary", "map", "seq"):
            raise self._error(event, f"unknown YAML tag {name}; quote a value that starts with !")
        return name

    def _path(self) -> Path:
        return tuple(
            len(each.value) if each.key is None else "<<" if each.key is _MERGE else each.key for each in self._stack
        )

    def _record(self, event: Any) -> None:
        self._layout.lines.setdefault(self._path(), self._line(event))

    def _line(self, event: Any) -> int:
        return int(self._first_line + event.start_mark.line)

    def _error(self, event: Any, problem: str) -> InputError:
        return InputError(f"{self._source}:{self._line(event)}: {problem}")

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> InputError:
        line = error.problem_mark.line if error.problem_mark else 0
        problem = str(error.problem)
        # The parser often stumbles only on the line after the cause.
        nearby = self._text.split("\n", line + 1)[max(line - 2, 0) : line + 1]
        if "nesting depth" in problem:
            problem = TOO_DEEP
        elif "alias" in (error.context or ""):
            problem = 'a value that starts with * must be quoted, as in "*"'
        elif slip := _nearest_slip(nearby):
            line, problem = line - slip[0], slip[1]
        elif error.context and error.context_mark and error.context_mark.line != line:
            problem += f", {error.context} that starts on line {self._first_line + error.context_mark.line}"
        return InputError(f"{self._source}:{self._first_line + line}: not valid YAML or JSON: {problem}")


def _nearest_slip(lines: list[str]) -> tuple[int, str] | None:
    """How many lines before the last a common slip is, and what it is."""
    for back, line in enumerate(reversed(lines)):
        for pattern, problem in _SLIPS:
            if re.match(pattern, line):
                return back, problem
    return None
