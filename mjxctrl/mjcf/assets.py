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

    loaded = [*spec.meshes, *spec.hfields, *spec.skins, *spec.textures]
    for element in loaded:
        element.file = rename(element, element.file)
    for texture in spec.textures:
        texture.cubefiles = [rename(texture, file) for file in texture.cubefiles]
    for owner in (spec, *loaded):
        owner.compiler.meshdir = owner.compiler.texturedir = ""
    spec.assets.clear()  # Assignment would add to them.
    spec.modelfiledir, spec.strippath = "", False
    return files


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
