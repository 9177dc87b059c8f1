"""Writes a composed model as XML, with its assets."""

import io
import re
import uuid
import zipfile
from pathlib import Path

import mujoco
import numpy as np

from mjxctrl.errors import UsageError
from mjxctrl.mjcf import debugging

_MARK = b"<!-- Exported by mjxctrl. The next export here replaces this file. -->\n"
MAIN = "model.xml"  # The name that MuJoCo looks for first in an archive.
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;"})
# Search trees, in which a tie may fall either way; file names; the looks of undrawn, fixed tendons.
_INCIDENTAL = re.compile(r"bvh_|oct_|.*_pathadr|tendon_(width|rgba|matid)")


def to_xml(composed: mujoco.MjSpec) -> str:
    """The XML, once it is known to compile to the same model. Uses up `composed`."""
    with debugging.explained(composed.modelname):
        compiled = composed.compile()
        xml = _write(composed)
        reloaded = mujoco.MjSpec.from_string(xml, assets=dict(composed.assets)).compile()
    if field := _first_difference(compiled, reloaded):
        raise _inexpressible(composed, f"{field} would change")
    return xml


def export(composed: mujoco.MjSpec, path: Path) -> Path:
    xml = to_xml(composed).encode() + _MARK
    files = dict(composed.assets)
    if path.suffix.lower() == ".zip":
        main, outputs = path, {path: _archive({MAIN: xml} | files)}
    else:
        main = path if path.suffix.lower() == ".xml" else path / MAIN
        outputs = {main.with_name(name): contents for name, contents in files.items()} | {main: xml}
    try:
        for file, contents in outputs.items():
            if file.exists() and file.read_bytes() != contents and not _is_export(file):
                raise UsageError(
                    f"{str(file)!r} exists and is not an earlier export. Remove it, or export "
                    "somewhere else."
                )
        main.parent.mkdir(parents=True, exist_ok=True)
        for file, contents in outputs.items():
            file.write_bytes(contents)
    except OSError as error:
        raise UsageError(
            f"Cannot write {error.filename or str(path)!r}: {error.strerror}. Export to a folder "
            "that you can write to, or to a .zip in one."
        ) from None
    return main


def _write(spec: mujoco.MjSpec) -> str:
    spec.compiler.savecompiled = False  # Compiled values would be rounded to six digits.
    # MuJoCo writes a comment, and a text's data, without escaping them.
    spec.comment = re.sub(r"-(?=-|\Z)", "- ", spec.comment)
    texts = {}
    for text in spec.texts:
        token = uuid.uuid4().hex
        texts[token], text.data = text.data, token
    try:
        xml = spec.to_xml()
    except (ValueError, mujoco.FatalError) as error:
        raise _inexpressible(spec, str(error).strip().rstrip(".")) from None
    for token, data in texts.items():
        xml = xml.replace(token, data.translate(_ESCAPES))
    return xml


def _inexpressible(spec: mujoco.MjSpec, reason: str) -> UsageError:
    return UsageError(
        f"MuJoCo's XML cannot express {spec.modelname!r}: {reason}. "
        "Save the compiled model instead, with mujoco.mj_saveModel."
    )


def _first_difference(one: mujoco.MjModel, other: mujoco.MjModel) -> str | None:
    for field in dir(one):
        if field.startswith("_") or _INCIDENTAL.match(field):
            continue
        ours, theirs = getattr(one, field), getattr(other, field)
        if field in ("names", "text_data") and ours != theirs:
            return field
        if isinstance(ours, np.ndarray) and not (
            ours.shape == theirs.shape
            and (np.array_equal(ours, theirs) or np.allclose(ours, theirs, equal_nan=True))
        ):
            return field
    return None


def _archive(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = _MARK  # It ends the archive, as it ends the XML.
        for name, contents in files.items():
            archive.writestr(name, contents)
    return buffer.getvalue()


def _is_export(file: Path) -> bool:
    return file.read_bytes().endswith(_MARK)
