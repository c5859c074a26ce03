"""Rows of text with named columns, from JSON Lines, JSON, CSV, TSV or YAML, each with its line number."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from headbench.documents import Document
from headbench.errors import HeadbenchError, nearest
from headbench.files import MAX_FILE_MB, read_text

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".yaml", ".yml")
MAX_ROWS = 100_000
_TITLE_LINES = 20  # how far down a header may be

Numbered = Iterator[tuple[int, Any]]
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)  # the answer 7.10 stays 7.10
_SPACE = re.compile(r"\s*")


def read_rows(
    path: Path, required: Sequence[str], aliases: Mapping[str, str] = {}, optional: Sequence[str] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows that are not blank. Columns' names are put in lower case, and empty cells are left out."""

    def column(name: object) -> str:
        plain = str(name).strip().lower()
        return aliases.get(plain, plain)

    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise HeadbenchError(f"{path}: rows are read from .jsonl, .json, .csv, .tsv or .yaml files")
    if suffix in (".yaml", ".yml"):
        rows = _yaml(Document.read(path))
    elif "json" in suffix:
        rows = _json(path, read_text(path))
    else:
        rows = _delimited(path, read_text(path), required, column)
    if len(found := list(islice(rows, MAX_ROWS + 1))) > MAX_ROWS:
        raise HeadbenchError(f"{path}, line {found[-1][0]}: past the limit of {MAX_ROWS:,} rows")
    for line, row in found:
        place = f"{path}, line {line}"
        if not isinstance(row, dict):
            raise HeadbenchError(f"{place}: a row should have the keys {', '.join(required)}")
        cells = {}
        for key, value in row.items():
            if column(key) in cells:
                raise HeadbenchError(f"{place}: {column(key)!r} appears twice")
            if isinstance(value, dict | list) and column(key) in (*required, *optional):
                raise HeadbenchError(f"{place}: {column(key)!r} should be one piece of text")
            if value not in (None, ""):
                cells[column(key)] = value if isinstance(value, str) else json.dumps(value)
        if any(cell.strip() for cell in cells.values()):
            yield line, cells


def _yaml(document: Document) -> Numbered:
    """A list of rows, at the top or under the key `rows`."""
    under = ("rows",) if isinstance(document.data, dict) and "rows" in document.data else ()
    rows = document.data["rows"] if under else document.data
    if not isinstance(rows, list):
        raise HeadbenchError(f"{document.place(under)}expected a list of rows, each starting with '-'")
    return ((document.lines[*under, index], row) for index, row in enumerate(rows) if row is not None)


def _json(path: Path, text: str) -> Numbered:
    """Objects one after another, or a list of them, at the top or under the key `rows`."""
    opening = re.match(r'\s*(\{\s*"rows"\s*:\s*)?\[', text)
    position, line, counted = opening.end() if opening else 0, 1, 0

    def skip(start: int) -> int:
        space = _SPACE.match(text, start)
        assert space
        return space.end()

    while (position := skip(position)) < len(text) or opening:
        line, counted = line + text.count("\n", counted, position), position
        if opening and text.startswith("]", position):
            if text[position + 1 :].strip() != "}" * bool(opening[1]):
                raise HeadbenchError(f"{path}, line {line}: there is more after the list of rows")
            return
        try:
            row, position = _JSON.raw_decode(text, position)
        except json.JSONDecodeError as error:
            line = error.lineno if text[position:].lstrip().startswith("{\n") or opening else line
            raise HeadbenchError(f"{path}, line {line}: not valid JSON: {error.msg}") from error
        except RecursionError as error:
            raise HeadbenchError(f"{path}, line {line}: the JSON is nested too deeply") from error
        yield line, row
        position = skip(position)
        position += text.startswith(",", position)


def _delimited(path: Path, text: str, required: Sequence[str], column: Callable[[object], str]) -> Numbered:
    """The header is the first line that has the required columns, and it shows the delimiter too."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_MB * 2**20))
    lines = io.StringIO(text)
    seen: list[str] = []
    for above, first in enumerate(islice(lines, _TITLE_LINES), 1):  # noqa: B007
        splits = {
            mark: list(map(column, next(csv.reader([first], delimiter=mark, skipinitialspace=True), [])))
            for mark in "\t,;|"
        }
        seen += [name for names in splits.values() for name in names[:100]]
        if fitting := [mark for mark, names in splits.items() if set(required) <= set(names)]:
            break
    else:
        missing = next((name for name in required if name not in seen), required[-1])
        close = nearest(missing, [name[:40] for name in seen if name not in required], cutoff=0.7)
        hint = f"is {close!r} meant to be {missing!r}?" if close else f"add a line such as {','.join(required)}"
        raise HeadbenchError(f"{path}, line 1: no header with the columns {', '.join(required)}; {hint}")
    mark = fitting[0]
    header = splits[mark]
    if twice := [name for name in set(header) if name and header.count(name) > 1]:
        raise HeadbenchError(f"{path}, line {above}: the column {twice[0]!r} appears twice")
    reader = csv.reader(lines, delimiter=mark, strict=True, skipinitialspace=f"{mark} " in first)
    line = above + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise HeadbenchError(
                    f"{path}, line {line}: {len(cells)} cells under {len(header)} columns; "
                    f"put quotes around text that has a {mark!r} in it"
                )
            # Files that were joined repeat their header.
            if any(cells) and (column(cells[0]) != header[0] or list(map(column, cells)) != header):
                yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise HeadbenchError(
            f"{path}, line {line}: a quote is not closed ({error}); inside a quoted cell, write a quote twice"
        ) from error
