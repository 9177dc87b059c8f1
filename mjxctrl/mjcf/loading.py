"""Reads a model from a file or a string."""

import codecs
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path

import mujoco

from mjxctrl.errors import UsageError
from mjxctrl.mjcf import exporting
from mjxctrl.mjcf.model import Model


def from_path(path: str | os.PathLike[str]) -> Model:
    """Loads an MJCF or URDF file, with includes and assets relative to it, or an exported .zip."""
    file = Path(path).expanduser().absolute()
    try:
        contents = file.read_bytes()
    except OSError as error:
        raise UsageError(
            f"Cannot read {str(file)!r}: {error.strerror}. Give the path of an XML file."
        ) from None
    if file.suffix.lower() in (".zip", ".mjz"):
        return _from_archive(file)
    # MuJoCo picks its parser by a lower-case suffix, so it is shown the file under another name.
    alias = f"{file}.xml"
    with mujoco.MjVfs() as files:
        files[alias] = _decode(contents, repr(str(file))).encode()
        try:
            return Model(spec=mujoco.MjSpec.from_file(alias, vfs=files))
        except ValueError as error:
            raise _malformed(repr(str(file)), str(error).replace(alias, str(file))) from None


def from_string(xml: str | bytes, assets: Mapping[str, bytes | str] | None = None) -> Model:
    """Loads MJCF or URDF text. `assets` holds the files that it includes or uses, by name."""
    if not isinstance(xml, str | bytes):
        raise UsageError(f"from_string takes XML text; got {xml!r}. For a file, use from_path.")
    text = _decode(xml.encode() if isinstance(xml, str) else xml, "the string")
    files = {
        os.fspath(name): contents.encode() if isinstance(contents, str) else bytes(contents)
        for name, contents in (assets or {}).items()
    }
    with mujoco.MjVfs() as includes:
        for name, contents in files.items():
            includes[name] = contents
        try:
            spec = mujoco.MjSpec.from_string(text, vfs=includes)
        except ValueError as error:
            raise _malformed("the string", str(error)) from None
    spec.assets = files
    return Model(spec=spec)


def _from_archive(file: Path) -> Model:
    try:
        with zipfile.ZipFile(file) as archive:
            files = {name: archive.read(name) for name in archive.namelist() if name[-1] != "/"}
        xml = files.pop(exporting.MAIN)
    except (zipfile.BadZipFile, KeyError):
        raise UsageError(
            f"Cannot load {str(file)!r}: it is not an archive with a {exporting.MAIN} at its top. "
            "Unpack it, and give the path of the XML file."
        ) from None
    return from_string(xml, files)


def _decode(contents: bytes, source: str) -> str:
    is_wide = contents.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = contents.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(
            f"Cannot load {source}: byte {error.start} is not UTF-8. Save it as UTF-8 XML."
        ) from None
    if not text.strip():
        raise UsageError(f"Cannot load {source}: it is empty. The least model is <mujoco/>.")
    return text


def _malformed(source: str, reason: str) -> UsageError:
    return UsageError(f"Cannot load {source}: {reason.strip()}\nCorrect the XML at that place.")
