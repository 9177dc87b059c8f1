"""The sensors framelinacc and frameangacc, against C."""

import pytest

from tests.physics.test_pipeline import assert_small, creature, errors_against_c

FRAMES = {
    "body": ["limb", "hook", "world"],
    "xbody": ["limb", "tip"],
    "geom": ["lamp"],
    "site": ["pad", "bob", "post"],
    "camera": ["fixed", "tracking"],
}
ON_THE_TIP = """<geom name="lamp" size="0.01" pos="0.1 0.2 0" contype="0" conaffinity="0"/>
    <camera name="fixed" pos="0 0.3 0.1"/><camera name="tracking" mode="trackcom" pos="0 1 1"/>"""


@pytest.mark.parametrize("integrator", ["Euler", pytest.param("RK4", marks=pytest.mark.sweep)])
def test_every_kind_of_frame_accelerates_as_in_c(integrator, float64):
    sensors = "".join(
        f'<{sensor} objtype="{kind}" objname="{name}" cutoff="{cutoff}"/>'
        for sensor in ("framelinacc", "frameangacc")
        for kind, names in FRAMES.items()
        for name, cutoff in zip(names, (0, 20, 0), strict=False)
    )
    extra = f"""<worldbody><site name="post" pos="1 0 0"/></worldbody>
        <sensor>{sensors}<accelerometer site="post"/></sensor>"""
    xml = creature(f'integrator="{integrator}"', extra=extra)
    xml = xml.replace('<site name="pad"', f'{ON_THE_TIP}<site name="pad"')
    assert_small(errors_against_c(xml, lambda physics: physics.step(2)))
