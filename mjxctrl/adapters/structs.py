"""MuJoCo's model and data, with the methods that dm_control adds to them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import mujoco
import numpy as np

from mjxctrl.errors import UsageError, check_count, unknown
from mjxctrl.mjcf.elements import Element

_KINDS = {mujoco.mju_type2Str(int(x)): int(x) for x in mujoco.mjtObj.__members__.values()}
_DISABLE_BITS = {
    name.removeprefix("mjDSBL_").lower(): int(bit)
    for name, bit in mujoco.mjtDisableBit.__members__.items()
    if name.startswith("mjDSBL_")
}


class Model(mujoco.MjModel):
    """MuJoCo's own functions take it as it is. `Model.copy(plain)` makes one."""

    signature = 0  # It ties a model to its spec. C's own is lost in the copy.

    @property
    def ptr(self) -> Model:
        return self

    @property
    def name(self) -> str:
        return str(self.names.partition(b"\0")[0].decode())

    def name2id(self, name: str, object_type: str | int) -> int:
        """The id of the element of this name and type, such as "body" or `mjtObj.mjOBJ_BODY`."""
        kind = _object_type(object_type)
        if (found := int(mujoco.mj_name2id(self, kind, name))) < 0:
            names = self.names.decode().split("\0")
            known = (x for x in names if x and mujoco.mj_name2id(self, kind, x) >= 0)
            raise unknown(mujoco.mju_type2Str(kind), name, known)
        return found

    def id2name(self, object_id: int, object_type: str | int) -> str:
        """Empty if there is no such element, or if it has no name."""
        return mujoco.mj_id2name(self, _object_type(object_type), object_id) or ""

    @contextlib.contextmanager
    def disable(self, *flags: str | int) -> Iterator[None]:
        """Switches off features such as "contact" or "gravity" within a `with` block."""
        before = after = self.opt.disableflags
        for flag in flags:
            if isinstance(flag, str) and flag not in _DISABLE_BITS:
                raise unknown("flag", flag, _DISABLE_BITS)
            after |= _DISABLE_BITS[flag] if isinstance(flag, str) else int(flag)
        self.opt.disableflags = after
        try:
            yield
        finally:
            self.opt.disableflags = before

    def bind_scalar(self, element: Element) -> object:
        """What MuJoCo's own `bind` calls."""
        return _bound(self, self.signature, element)

    def copy(self) -> Model:
        twin: Model = Model.__new__(Model)
        twin.__setstate__(self.__getstate__())
        twin.signature = self.signature
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Model:
        return self.copy()


class Data(mujoco.MjData):
    """MuJoCo's own functions take it as it is."""

    @property
    def ptr(self) -> Data:
        return self

    def bind_scalar(self, element: Element) -> object:
        return _bound(self, self.model.signature, element)

    def object_velocity(
        self, object_id: str | int, object_type: str | int, local_frame: bool = False
    ) -> np.ndarray:
        """The linear and the angular velocity, (2, 3), of a body, a geom, a site or a camera."""
        kind, spatial = _object_type(object_type), np.zeros(6)
        if isinstance(object_id, str):
            object_id = Model.name2id(self.model, object_id, kind)
        sizes = {"body": "nbody", "xbody": "nbody", "geom": "ngeom", "site": "nsite"}
        if not (size := (sizes | {"camera": "ncam"}).get(mujoco.mju_type2Str(kind))):
            raise UsageError(f"A {object_type} has no velocity. Ask for that of its body.")
        check_count("object_id", object_id, 0, getattr(self.model, size) - 1)
        mujoco.mj_objectVelocity(self.model, self, kind, object_id, spatial, local_frame)
        return np.stack([spatial[3:], spatial[:3]])


def _bound(struct: Model | Data, signature: int, element: Element) -> object:
    if element.signature != signature:
        raise UsageError("This element's spec is not the one that was compiled. Compile it again.")
    return getattr(struct, type(element).__name__.removeprefix("Mjs").lower())(element.id)


def _object_type(kind: str | int) -> int:
    if isinstance(kind, str) and kind not in _KINDS:
        raise unknown("type of element", kind, filter(None, _KINDS))
    return _KINDS[kind] if isinstance(kind, str) else int(kind)
