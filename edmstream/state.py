"""The saved-state format: versioned, checksummed, written atomically, and free of pickle.

A file is ``MAGIC``, the format version (4 bytes, big-endian), the SHA-256 of the version and body,
and the body, which is MessagePack.
"""

import hashlib
import os
import tempfile
from collections import deque
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import msgspec
import numpy as np

import edmstream

MAGIC = b"edmstream\n"
VERSION = 1
HEADER_BYTES = len(MAGIC) + 4  # up to the end of the version

_ARRAY_TYPES = {"<f8", "<f4", "<i8", "<i4", "|i1", "|u1", "|b1"}
_SCALARS = {type(None), bool, int, float, str}
_CLASSES: dict[str, type["Stateful"]] = {}


class StateError(ValueError):
    """Saved state is damaged, comes from a newer release, or is not edmstream's."""


class NewerStateError(StateError):
    """Saved state comes from a newer release, which can still read it."""


class Stateful:
    """An object that is saved, and pickled, as its attributes.

    Attributes may be None, numbers, text, NumPy arrays, other stateful objects, and lists, tuples,
    deques or dicts of these. Class and attribute names are part of the file format. Attributes named in
    ``_derived`` are left out, and ``_derive`` makes them again.
    """

    _derived: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("edmstream."):
            _CLASSES[cls.__name__] = cls

    def __getstate__(self) -> dict[str, Any]:
        # Python 3.11 reads attributes slowly once `vars` has been asked for, unless it gets a plain dict.
        self.__dict__ = dict(vars(self).items())
        return {name: value for name, value in vars(self).items() if name not in self._derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)
        self._derive()

    def _derive(self) -> None:
        """Set the attributes named in ``_derived``."""


_Saved = TypeVar("_Saved", bound=Stateful)


def dumps(root: Stateful) -> bytes:
    """The bytes that `save` writes."""
    return seal(snapshot(root))


def snapshot(root: Stateful) -> bytes:
    """The body of a state file. Only this step reads `root`, so `seal` can follow on another thread."""
    return msgspec.msgpack.encode(_pack(root, {}))


def seal(body: bytes) -> bytes:
    """A `snapshot` with its header and checksum."""
    version = VERSION.to_bytes(4)
    return b"".join((MAGIC, version, _checksum(version, body), body))


def check_version(header: bytes, source: str) -> None:
    """Raise if saved state that starts with `header` comes from a newer release."""
    version = int.from_bytes(header[len(MAGIC) : HEADER_BYTES])
    if header.startswith(MAGIC) and version > VERSION:
        raise NewerStateError(
            f"{source} has format version {version}, newer than the {VERSION} "
            "this release reads: upgrade edmstream"
        )


def loads(data: bytes, expected: type[_Saved], source: str = "the saved state") -> _Saved:
    """The object that `dumps` was given. `source` names the data in errors."""
    if not data.startswith(MAGIC):
        raise StateError(f"{source} is not an edmstream state file")
    check_version(data, source)
    rest = memoryview(data)[len(MAGIC) :]
    version, checksum, body = bytes(rest[:4]), rest[4:36], rest[36:]
    if checksum != _checksum(version, body):
        raise StateError(f"{source} is damaged: its checksum does not match")
    try:
        root = _unpack(msgspec.msgpack.decode(body), [])
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise StateError(f"{source} is damaged: {error!r}") from error
    if not isinstance(root, expected):
        raise StateError(f"{source} holds a {type(root).__name__}, not a {expected.__name__}")
    return root


def save(root: Stateful, path: str | os.PathLike[str]) -> None:
    """Write `root` so that `path` holds either its old content or all of the new."""
    data = dumps(root)
    target = Path(path).resolve()
    descriptor, scratch = tempfile.mkstemp(dir=target.parent, prefix=".edmstream-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(scratch, target)
    finally:
        Path(scratch).unlink(missing_ok=True)


def load(path: str | os.PathLike[str], expected: type[_Saved]) -> _Saved:
    """Read what `save` wrote. The file is never modified."""
    with open(path, "rb") as file:
        data = file.read(len(MAGIC))
        if data == MAGIC:
            data += file.read()
    return loads(data, expected, str(path))


def _checksum(version: bytes, body: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(version)
    digest.update(body)
    return digest.digest()


def _pack(value: Any, seen: dict[int, int]) -> Any:
    """Scalars stand for themselves; everything else becomes a list that starts with its kind."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype.str in _ARRAY_TYPES:
        return ["array", value.dtype.str, value.shape, np.ascontiguousarray(value).data]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", [_pack(item, seen) for item in value]]
    if isinstance(value, deque):
        return ["deque", [_pack(item, seen) for item in value], value.maxlen]
    if isinstance(value, dict):
        return ["dict", [[_pack(key, seen), _pack(item, seen)] for key, item in value.items()]]
    if _CLASSES.get(type(value).__name__) is not type(value):
        raise TypeError(f"cannot save a {type(value).__name__}")
    if id(value) in seen:
        return ["again", seen[id(value)]]
    seen[id(value)] = len(seen)
    return ["object", type(value).__name__, _pack(value.__getstate__(), seen)]


def _unpack(packed: Any, seen: list[Stateful]) -> Any:
    match packed:
        case None | int() | float() | str():
            return packed
        case ["array", dtype, shape, data] if dtype in _ARRAY_TYPES:
            return np.frombuffer(data, dtype).reshape(shape).copy()
        case ["list", items]:
            return [_unpack(item, seen) for item in items]
        case ["tuple", items]:
            return tuple(_unpack(item, seen) for item in items)
        case ["deque", items, length]:
            return deque((_unpack(item, seen) for item in items), length)
        case ["dict", pairs]:
            return {_unpack(key, seen): _unpack(item, seen) for key, item in pairs}
        case ["again", number]:
            return seen[number]
        case ["object", name, attributes]:
            if name in edmstream.__all__:
                getattr(edmstream, name)  # public classes load on first use
            instance = _CLASSES[name].__new__(_CLASSES[name])
            seen.append(instance)
            instance.__setstate__(_unpack(attributes, seen))
            return instance
    raise ValueError("unknown kind of entry")
