"""The recording format, version 1. docs/reference/recordings.md specifies it.

A recording may come from a stranger, so reading trusts nothing: not sizes, not types, and not names.
"""

import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ptxlab._conform.operation import BLOCK, Column, SuiteOperation, Table, width
from ptxlab._errors import SetupError
from ptxlab._isa.types import TYPES

FORMAT, VERSION = "ptxlab-recording", 1
STATUSES = ("ok", "lacking", "error", "crash", "hang")
_LARGEST_MEMBER = 64 << 20
_T = TypeVar("_T")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, NotImplementedError, RuntimeError, OSError)


class Origin(NamedTuple):
    gpu: str
    sm: int | None
    driver: str
    is_hardware: bool
    """False for ptxlab, and for its driver. Only hardware is evidence."""

    def __str__(self) -> str:
        kind = "" if self.is_hardware else "; emulated, and so no evidence of hardware"
        return f"{self.gpu} ({f'sm_{self.sm}, ' if self.sm else ''}{self.driver}{kind})"


class RecordedOperation(NamedTuple):
    """An operation as it is stored. Its data are named by their hashes."""

    name: str
    status: str
    note: str
    rows: int
    input_columns: tuple[Column, ...]
    output_columns: tuple[Column, ...]
    ptx: str
    inputs: str | None
    outputs: str | None
    code: str | None


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def write(
    path: Path, origin: Origin, date: str, entries: Iterable[RecordedOperation], blob: Callable[[str], bytes]
) -> None:
    entries = list(entries)
    manifest = {"format": FORMAT, "version": VERSION, **origin._asdict(), "date": date}
    temporary = path.with_name(f"{path.name}.{os.getpid()}.part")
    with zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        archive.writestr("manifest.json", json.dumps(manifest | {"operations": [entry._asdict() for entry in entries]}))
        for name in dict.fromkeys(name for entry in entries for name in entry[-4:] if name):
            archive.writestr(f"blobs/{name}", blob(name))
    temporary.replace(path)


def _field(record: Any, key: str, kind: type[_T]) -> _T:
    value = record.get(key) if isinstance(record, dict) else None
    if type(value) is not kind:
        raise ValueError(f"'{key}' is missing or is not of the type {kind.__name__}")
    return value


def _text(record: Any, key: str) -> str:
    """Fit to print: it cannot steer a terminal."""
    return "".join(char if char.isprintable() else " " for char in _field(record, key, str))


def _columns(record: Any, key: str) -> tuple[Column, ...]:
    columns = []
    for pair in _field(record, key, list):
        named = dict(zip(Column._fields, pair, strict=True)) if isinstance(pair, list) else None
        column = Column(_text(named, "name"), _text(named, "type_name"))
        if column.type_name not in TYPES or column.type.bits > 64:
            raise ValueError(f"'{column.type_name}' is not the type of a column")
        columns.append(column)
    return tuple(columns)


def read_entry(record: Any) -> RecordedOperation:
    status, rows = _text(record, "status"), _field(record, "rows", int)
    if status not in STATUSES or rows <= 0 or rows % BLOCK:
        raise ValueError("an operation has an unknown status or an impossible number of rows")
    inputs, outputs = (_text(record, key) if status == "ok" else None for key in ("inputs", "outputs"))
    columns = _columns(record, "input_columns"), _columns(record, "output_columns")
    if not all(columns):
        raise ValueError("an operation lacks inputs or outputs")
    code = None if record.get("code") is None else _text(record, "code")
    return RecordedOperation(
        _text(record, "name"),
        status,
        _text(record, "note"),
        rows,
        *columns,
        _text(record, "ptx"),
        inputs,
        outputs,
        code,
    )


class Recording:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._archive = zipfile.ZipFile(path)
        except OSError as error:
            raise SetupError(f"cannot read {path}: {error.strerror}") from None
        except _DAMAGE:
            raise SetupError(f"{path} is not a recording, or is cut short: it is not a whole ZIP file") from None
        try:
            self._read_manifest()
        except _DAMAGE as error:
            raise self._damaged(error) from None

    def _read_manifest(self) -> None:
        manifest = json.loads(self._member("manifest.json")) if "manifest.json" in self._archive.NameToInfo else None
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise SetupError(f"{self.path} is a ZIP file, but not a ptxlab recording")
        if (version := _field(manifest, "version", int)) != VERSION:
            raise SetupError(f"{self.path} has format version {version}, and this ptxlab reads {VERSION}: upgrade it")
        sm = None if manifest.get("sm") is None else _field(manifest, "sm", int)
        self.origin = Origin(
            _text(manifest, "gpu"), sm, _text(manifest, "driver"), _field(manifest, "is_hardware", bool)
        )
        self.date = _text(manifest, "date")
        self.entries = [read_entry(record) for record in _field(manifest, "operations", list)]

    def _damaged(self, error: Exception) -> SetupError:
        return SetupError(f"{self.path} is damaged: {error}")

    def _member(self, name: str) -> bytes:
        with self._archive.open(name) as member:
            data = member.read(_LARGEST_MEMBER + 1)
        if len(data) > _LARGEST_MEMBER:
            raise ValueError(f"{name} is larger than {_LARGEST_MEMBER:,} bytes")
        return data

    def blob(self, name: str) -> bytes:
        try:
            data = self._member(f"blobs/{name}")
            if digest(data) != name:
                raise ValueError(f"blobs/{name} does not have its hash")
        except _DAMAGE as error:
            raise self._damaged(error) from None
        return data

    def operation(self, entry: RecordedOperation) -> SuiteOperation:
        return SuiteOperation(
            entry.name, self.blob(entry.ptx).decode(errors="replace"), entry.input_columns, entry.output_columns
        )

    def tables(self, entry: RecordedOperation) -> tuple[Table, Table]:
        """The inputs and outputs of an operation that ran."""
        assert entry.inputs is not None and entry.outputs is not None
        return self._table(entry, entry.inputs, entry.input_columns), self._table(
            entry, entry.outputs, entry.output_columns
        )

    def _table(self, entry: RecordedOperation, name: str, columns: tuple[Column, ...]) -> Table:
        data = self.blob(name)
        if len(data) != 4 * width(columns) * entry.rows:
            raise self._damaged(ValueError(f"a table of '{entry.name}' does not have its size"))
        return np.frombuffer(data, "<u4").reshape(-1, entry.rows)
