"""Small random models that mix MuJoCo's features, and states that sweep each one's range.

Shapes that C collides by a search touch only the floor: two searches agree to their tolerance.
"""

import mujoco
import numpy as np

FLAGS = """equality frictionloss limit contact spring damper gravity clampctrl warmstart
    filterparent actuation refsafe sensor midphase eulerdamp island""".split()
OF_SITE = "accelerometer velocimeter gyro force torque touch magnetometer rangefinder".split()
OF_FRAME = "pos quat xaxis zaxis linvel angvel linacc angacc".split()
CONTACT_DATA = "found force torque dist pos normal tangent linvel angvel".split()
WEDGE = "0 0 0  .2 0 0  0 .15 0  .2 .15 0  0 0 .1  0 .15 .12"


def element(tag, *children, **attributes):
    """Attributes that are None are left out."""

    def text(value):
        return " ".join(map(str, np.ravel(value).tolist()))

    written = "".join(f' {k}="{text(v)}"' for k, v in attributes.items() if v is not None)
    return f"<{tag}{written}>{''.join(children)}</{tag}>\n"


class Generator:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.bodies, self.geoms, self.sites, self.tendons, self.actuators = [], [], [], [], []
        self.joints, self.wrappable, self.wrapped = {}, [], set()
        self.only_slides = False

    def chance(self, probability):
        return self.rng.random() < probability

    def maybe(self, probability, value):
        return value if self.chance(probability) else None

    def one_of(self, options):
        return options[self.rng.integers(len(options))]

    def two_of(self, options):
        return [options[i] for i in self.rng.permutation(len(options))[:2]]

    def uniform(self, low, high, size=None):
        return np.round(self.rng.uniform(low, high, size), 4)

    def vector(self, scale, size=3):
        return self.uniform(-scale, scale, size)

    def some(self, make, most):
        return "".join(make() for _ in range(self.rng.integers(most + 1)))

    def span(self, scale):
        return [-self.uniform(0.01, scale), self.uniform(0.01, scale)]

    def polynomial(self, scale):
        return self.maybe(0.5, self.uniform(0, scale, 3) * [1, *[self.chance(0.3)] * 2])

    def solref(self):
        direct = [-self.uniform(100, 3000), -self.uniform(5, 60)]
        standard = [self.uniform(0.002, 0.08), self.uniform(0.3, 2)]
        return self.maybe(0.5, direct if self.chance(0.3) else standard)

    def solimp(self):
        low, high = self.uniform(0, 0.95), self.uniform(0.5, 1.0)
        width = self.one_of([0, 0.001, 0.1, 1])
        shape = [self.uniform(0, 1), self.one_of([1, 2, 3.5])]
        return self.maybe(0.5, [low, low if self.chance(0.1) else high, width, *shape])

    def model(self):
        world = [self.site(), element("geom", name="floor", type="plane", size="3 3 1")]
        self.geoms.append("floor")
        world += [self.body(0) for _ in range(self.rng.integers(1, 3))]
        if self.chance(0.3):
            self.bodies.append("mocap")
            world.append(element("body", self.site(), name="mocap", mocap="true", pos="0 .2 .3"))
        return element(
            "mujoco",
            element("compiler", angle="radian"),
            self.option(),
            element("asset", element("mesh", name="wedge", vertex=WEDGE)),
            element("worldbody", *world),
            element("contact", self.some(self.pair, 1)),
            element("tendon", self.some(self.tendon, 3)),
            element("equality", self.some(self.equality, 2)),
            element("actuator", self.some(self.actuator, 4)),
            element("sensor", self.some(self.sensor, 8)),
        )

    def option(self):
        flags = {name: self.maybe(0.04, "disable") for name in FLAGS}
        in_fluid = self.chance(0.25)
        return element(
            "option",
            element("flag", energy=self.maybe(0.2, "enable"), **flags),
            timestep=self.one_of([0.001, 0.004]),
            integrator=self.one_of(["Euler", "RK4", "implicit", "implicitfast", "implicitfast"]),
            cone=self.one_of(["pyramidal", "elliptic"]),
            impratio=self.maybe(0.3, self.uniform(0.5, 10)),
            fricmix=self.maybe(0.2, self.one_of(["min", "geometric"])),
            jacobian=self.one_of(["dense", "sparse"]),
            gravity=self.maybe(0.3, self.vector(9)),
            density=self.maybe(0.8 * in_fluid, self.uniform(1, 500)),
            viscosity=self.maybe(0.8 * in_fluid, self.uniform(0, 1)),
            wind=self.maybe(0.5 * in_fluid, self.vector(2)),
            actuatorgroupdisable=self.maybe(0.15, 1),
            noslip_iterations=self.maybe(0.1, 3),
            tolerance=0,
            noslip_tolerance=0,
            ls_tolerance=1e-8,
            iterations=200,
        )

    def body(self, depth):
        self.bodies.append(name := f"body{len(self.bodies)}")
        choices = [["hinge"], ["slide"], ["ball"], ["slide", "hinge"], ["hinge", "hinge"]]
        kinds = self.one_of(choices + ([[]] if depth else [["free"]] * 4))
        self.only_slides |= kinds == ["slide"] and not depth
        parts = [*map(self.joint, kinds), self.geom(), self.some(self.geom, 1), self.site()]
        while depth < 2 and len(self.bodies) < 4 and self.chance(0.55):
            parts.append(self.body(depth + 1))
        pos = self.vector(0.25) + np.array([0, 0, 0.15 * (not depth)])
        gravcomp = self.maybe(0.2, self.uniform(0, 2))
        return element("body", *parts, name=name, pos=pos, euler=self.vector(1), gravcomp=gravcomp)

    def joint(self, kind):
        self.joints[name := f"joint{len(self.joints)}"] = kind
        is_scalar, reach = kind in ("hinge", "slide"), 0.1 if kind == "slide" else 0.5
        limits = self.span(reach) if is_scalar else [0, self.uniform(0.1, 1)]
        return element(
            "joint",
            name=name,
            type=kind,
            pos=None if kind == "free" else self.vector(0.1),
            axis=self.vector(1) if is_scalar else None,
            ref=self.maybe(0.3 * is_scalar, self.vector(0.1, 1)),
            springref=self.maybe(0.3 * is_scalar, self.vector(0.3, 1)),
            range=self.maybe(0.5 * (kind != "free"), limits),
            margin=self.maybe(0.4, self.uniform(0, reach)),
            stiffness=self.polynomial(20),
            damping=self.polynomial(1),
            armature=self.uniform(0.001, 0.05),
            frictionloss=self.maybe(0.25, self.uniform(0, 3)),
            solreflimit=self.solref(),
            solimplimit=self.solimp(),
            solreffriction=self.solref(),
            solimpfriction=self.solimp(),
            actuatorfrcrange=self.maybe(0.3 * is_scalar, self.span(5)),
            actuatorgravcomp=self.maybe(0.2, "true"),
        )

    def geom(self):
        self.geoms.append(name := f"geom{len(self.geoms)}")
        kind = self.one_of(["sphere", "capsule", "box", "cylinder", "ellipsoid", "mesh"])
        self.wrappable += [name] * (kind in ("sphere", "cylinder"))
        return element(
            "geom",
            name=name,
            type=kind,
            mesh="wedge" if kind == "mesh" else None,
            size=None if kind == "mesh" else self.uniform(0.04, 0.1, 3),
            pos=self.maybe(0.7, self.vector(0.08)),
            euler=self.maybe(0.7, self.vector(2)),
            contype=2 * (kind in ("sphere", "capsule")),
            conaffinity=1 + 2 * (kind in ("sphere", "capsule")),
            condim=self.one_of([1, 3, 3, 4, 6]),
            priority=self.one_of([-1, 0, 0, 1]),
            friction=self.uniform(0.1, 1.5, 3) * [1, 0.02, 0.02],
            fluidshape=self.maybe(0.3, "ellipsoid"),
            **self.surface(),
        )

    def surface(self):
        return {
            "margin": self.maybe(0.3, self.uniform(0, 0.03)),
            "gap": self.maybe(0.2, self.uniform(0, 0.05)),
            "adhesion": self.maybe(0.08, self.uniform(0, 10)),
            "solref": self.solref(),
            "solimp": self.solimp(),
        }

    def site(self):
        self.sites.append(name := f"site{len(self.sites)}")
        kind, size = self.one_of(["sphere", "box", "capsule"]), self.uniform(0.05, 0.3, 3)
        return element(
            "site", name=name, type=kind, size=size, pos=self.vector(0.2), euler=self.vector(3)
        )

    def pair(self):
        return element(
            "pair",
            geom1="floor",
            geom2=self.one_of(self.geoms[1:]),
            condim=self.one_of([1, 3, 4, 6]),
            friction=self.uniform(0.1, 1.5, 5) * [1, 1, 0.02, 0.02, 0.02],
            solreffriction=self.solref(),
            **self.surface(),
        )

    def scalar_joints(self):
        return [name for name, kind in self.joints.items() if kind in ("hinge", "slide")]

    def tendon(self):
        self.tendons.append(name := f"tendon{len(self.tendons)}")
        is_fixed = self.scalar_joints() and self.chance(0.4)
        if is_fixed:
            joints = self.two_of(self.scalar_joints())
            path = [element("joint", joint=x, coef=self.vector(1, 1)) for x in joints]
        else:
            path = self.branch(name)
            if self.chance(0.3):
                path += [element("pulley", divisor=self.uniform(1, 3)), *self.branch(name)]
        shift = 0 if is_fixed else 0.45
        slack = [0 if self.chance(0.5) else self.uniform(0, 0.2), self.uniform(0.2, 0.5)]
        return element(
            "fixed" if is_fixed else "spatial",
            *path,
            name=name,
            range=self.maybe(0.4, np.add(self.span(0.2), shift)),
            margin=self.maybe(0.4, self.uniform(0, 0.2)),
            springlength=self.maybe(0.5, slack),
            stiffness=self.polynomial(50),
            damping=self.polynomial(3),
            armature=self.maybe(0.3 * (name not in self.wrapped), self.uniform(0, 0.3)),
            frictionloss=self.maybe(0.25, self.uniform(0, 3)),
            solreflimit=self.solref(),
            solimplimit=self.solimp(),
            solreffriction=self.solref(),
            solimpfriction=self.solimp(),
            actuatorfrcrange=self.maybe(0.3, self.span(5)),
        )

    def branch(self, tendon):
        path = [element("site", site=x) for x in self.two_of(self.sites)]
        if self.wrappable and self.chance(0.5):
            self.wrapped.add(tendon)
            side = self.maybe(0.5, self.one_of(self.sites))
            path.insert(1, element("geom", geom=self.one_of(self.wrappable), sidesite=side))
        return path

    def equality(self):
        soft = {"solref": self.solref(), "solimp": self.solimp()}
        kind = self.one_of(["connect", "weld", "joint", "tendon"])
        if named := {"joint": self.scalar_joints(), "tendon": self.tendons}.get(kind):
            ends = {f"{kind}{i + 1}": x for i, x in enumerate(self.two_of(named))}
            return element(kind, polycoef=self.vector(0.5, 5), **ends, **soft)
        # A weld on a body that can only slide has a torque of 1e15, and noise to match.
        kind = "connect" if kind == "connect" or self.only_slides else "weld"
        if self.chance(0.4):
            ends = dict(zip(["site1", "site2"], self.two_of(self.sites), strict=True))
        else:
            ends = dict(zip(["body1", "body2"], self.two_of([*self.bodies, "world"]), strict=True))
            ends["anchor"] = self.vector(0.2)
            ends["relpose"] = self.maybe(0.3 * (kind == "weld"), self.vector(0.3, 7))
        scale = self.maybe(0.5 * (kind == "weld"), self.uniform(0, 3))
        return element(kind, torquescale=scale, **ends, **soft)

    def actuator(self):
        self.actuators.append(name := f"actuator{len(self.actuators)}")
        kinds = ["joint"] * 3 + ["jointinparent", "site", "refsite", "cranksite", "body"]
        kind, (site, other) = (
            self.one_of(kinds + ["tendon"] * 3 * bool(self.tendons)),
            self.two_of(self.sites),
        )
        if kind == "body":
            body = self.one_of(self.bodies)
            return element("adhesion", name=name, body=body, gain=20, ctrlrange="0 1")
        target = {
            "site": {"site": site},
            "refsite": {"site": site, "refsite": other},
            "cranksite": {"cranksite": site, "slidersite": other, "cranklength": 0.4},
        }.get(kind) or {kind: self.one_of(self.tendons if kind == "tendon" else list(self.joints))}
        has_rotor = kind in ("joint", "tendon") and target[kind] not in self.wrapped
        dynamics = self.one_of(["none", "none", "integrator", "filter", "filterexact", "muscle"])
        is_stateful = dynamics != "none"
        return element(
            "general",
            name=name,
            group=self.one_of([0, 1]),
            gear=self.vector(2, 6) * np.repeat([self.chance(0.85) or kind != "refsite", 1], 3),
            dyntype=dynamics,
            dynprm=[*self.uniform(0.005, 0.1, 2), self.one_of([0, 0.4])],
            actearly=self.maybe(0.3 * is_stateful, "true"),
            actrange=self.maybe(0.3 * is_stateful, self.span(1)),
            ctrlrange=self.maybe(0.5, self.span(1)),
            forcerange=self.maybe(0.4, self.span(8)),
            damping=self.polynomial(1) if has_rotor else None,
            armature=self.maybe(0.3 * has_rotor, self.uniform(0, 0.05)),
            **target,
            **self.force_law(),
        )

    def force_law(self):
        kind, gain = self.one_of(["motor", "servo", "affine", "muscle"]), self.uniform(1, 20)
        if kind == "muscle":
            peak = self.one_of([-1, 30])
            curves = [0.75, 1.05, peak, 20, 0.5, 1.6, self.uniform(0.3, 2), 1.3, 1.2]
            law = {"gaintype": kind, "biastype": kind, "gainprm": curves, "biasprm": curves}
            return law | {"lengthrange": self.span(0.3)}
        if kind == "servo":
            return {"biastype": "affine", "gainprm": gain, "biasprm": [0, -gain, -gain / 10]}
        affine = {"gaintype": "affine", "biastype": "affine", "biasprm": self.vector(1)}
        return {"gainprm": [gain, *self.vector(0.5, 2)]} | (affine if kind == "affine" else {})

    def sensor(self):
        cutoff, kind = self.maybe(0.2, self.uniform(0, 2)), self.rng.integers(6)
        if kind < 2:
            return element(
                self.one_of([*OF_SITE, "force", "torque"]),
                site=self.one_of(self.sites),
                cutoff=cutoff,
            )
        if kind == 2:
            name, frames = self.one_of(OF_FRAME), self.frame("obj")
            frames |= self.frame("ref") if "acc" not in name and self.chance(0.5) else {}
            return element(f"frame{name}", **frames)
        if kind == 3:
            return self.contact_sensor()
        balls = [name for name, kind in self.joints.items() if kind == "ball"]
        options = [
            (tag, {attribute: self.one_of(names)})
            for attribute, names, tags in [
                ("joint", self.scalar_joints(), "jointpos jointvel jointactuatorfrc"),
                ("joint", balls, "ballquat ballangvel"),
                ("tendon", self.tendons, "tendonpos tendonvel tendonactuatorfrc"),
                ("actuator", self.actuators, "actuatorpos actuatorvel actuatorfrc"),
                ("body", self.bodies, "subtreecom subtreelinvel subtreeangmom"),
            ]
            for tag in tags.split()
            if names
        ]
        tag, target = self.one_of(options)
        return element(tag, cutoff=None if tag == "ballquat" else cutoff, **target)

    def frame(self, prefix):
        names = {"body": self.bodies, "xbody": self.bodies, "geom": self.geoms, "site": self.sites}
        kind = self.one_of(list(names))
        return {f"{prefix}type": kind, f"{prefix}name": self.one_of(names[kind])}

    def contact_sensor(self):
        names = {"geom": self.geoms, "body": [*self.bodies, "world"], "subtree": self.bodies}
        sides = {}
        for side in "12":
            if self.chance(0.6):
                kind = self.one_of(list(names))
                sides[kind + side] = self.one_of(names[kind])
            elif side == "1" and self.chance(0.4):
                sides["site"] = self.one_of(self.sites)
        reduction = self.one_of(["none", "mindist", "maxforce", "netforce"])
        data = [x for x in CONTACT_DATA[: 7 if reduction == "netforce" else 9] if self.chance(0.4)]
        count = self.rng.integers(1, 4)
        return element("contact", data=data or "found", reduce=reduction, num=count, **sides)


def random_xml(seed):
    return Generator(seed).model()


def random_states(model, seed, count):
    """From near the reference pose to past the limits, and from rest to fast."""
    rng = np.random.default_rng(seed)
    for scale in np.linspace(0.02, 1, count):
        data = mujoco.MjData(model)
        reach = np.where(model.dof_length == 1, 0.12, 0.8)
        mujoco.mj_integratePos(model, data.qpos, rng.uniform(-reach, reach) * scale, 1)
        data.qvel = rng.normal(size=model.nv) * 2 * scale
        data.act, data.ctrl = (
            rng.uniform(-0.5, 1.2, model.na),
            rng.normal(size=model.nu) * 2 * scale,
        )
        data.qfrc_applied, data.xfrc_applied = (
            rng.normal(size=model.nv),
            rng.normal(size=(model.nbody, 6)),
        )
        data.eq_active, data.time = rng.random(model.neq) < 0.8, scale
        data.mocap_pos += 0.1 * rng.normal(size=(model.nmocap, 3))
        data.mocap_quat += 0.3 * rng.normal(size=(model.nmocap, 4))
        yield data
