"""Reads a model's asset files, and names each after its contents so that no two clash."""

import hashlib
import posixpath
import re
from pathlib import Path

import mujoco

from mjxctrl.errors import UsageError
from mjxctrl.mjcf import elements
from mjxctrl.mjcf.elements import Element


def take(spec: mujoco.MjSpec) -> dict[str, bytes]:
    """Points the elements of `spec` at new file names, and returns those files."""
    given = {_normal(name): contents for name, contents in spec.assets.items()}
    files = {}
    loaded = [*spec.meshes, *spec.hfields, *spec.skins, *spec.textures]
    if spec.modelfiledir and any(one.file and one.compiler is not spec.compiler for one in loaded):
        _make_absolute(spec)

    def rename(element: Element, file: str) -> str:
        if not file:
            return file
        contents = _read(spec, given, element, file)
        stem, suffix = posixpath.splitext(posixpath.basename(_normal(file)))
        digest = hashlib.sha256(contents).hexdigest()[:16]
        stem = re.sub(r"[^\w-]", "_", stem.removesuffix(f"-{digest}"), flags=re.ASCII)
        name = f"{stem}-{digest}{suffix}".lower()
        files[name] = contents
        return name

    for element in loaded:
        element.file = rename(element, element.file)
    for texture in spec.textures:
        texture.cubefiles = [rename(texture, file) for file in texture.cubefiles]
    spec.compiler.meshdir = spec.compiler.texturedir = ""
    spec.assets.clear()  # Assignment would add to them.
    spec.modelfiledir, spec.strippath = "", False
    return files


def _make_absolute(spec: mujoco.MjSpec) -> None:
    """Only compiling shows the folder of an asset that came through an XML <attach>."""
    probe = spec.copy()
    for key in probe.keys:
        probe.delete(key)
    for joint in probe.joints:  # Its body's mass may be in a model that is not attached yet.
        probe.delete(joint)
    compiled = probe.compile()
    for name, table in (
        ("mesh", "mesh"),
        ("hfield", "hfield"),
        ("skin", "skin"),
        ("texture", "tex"),
    ):
        kind = elements.KINDS[name]
        for element in kind.all(spec):
            index = mujoco.mj_name2id(compiled, kind.objtype, element.name)
            if element.file and index >= 0:
                start = getattr(compiled, f"{table}_pathadr")[index]
                path = Path(compiled.paths[start:].partition(b"\0")[0].decode())
                if element.compiler is not spec.compiler and path.is_file():
                    element.file = str(path.absolute())


def _normal(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _read(spec: mujoco.MjSpec, given: dict[str, bytes], element: Element, file: str) -> bytes:
    is_texture = isinstance(element, mujoco.MjsTexture)
    folder = element.compiler.texturedir if is_texture else element.compiler.meshdir
    base = posixpath.basename(_normal(file))
    relative = Path(_normal(folder), base if spec.strippath else _normal(file))
    path = Path(spec.modelfiledir, relative)
    for name in (path.as_posix(), relative.as_posix(), file):
        if _normal(name) in given:
            return given[_normal(name)]
    # MuJoCo also finds a file in memory by its bare name, in any case.
    namesakes = [name for name in given if posixpath.basename(name).lower() == base.lower()]
    if len(namesakes) == 1:
        return given[namesakes[0]]
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(
            f"The {elements.describe(element)} of {spec.modelname!r} needs the file {str(path)!r}: "
            f"{error.strerror}. Correct its path or the compiler's "
            f"{'texturedir' if is_texture else 'meshdir'}, or put its bytes in "
            f"model.assets[{file!r}]."
        ) from None
