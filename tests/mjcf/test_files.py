"""Loading, assets and export."""

import shutil

import mujoco
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mjxctrl import mjcf
from mjxctrl.errors import UsageError
from tests.mjcf.support import LEG, MESHED, assert_same_parameters, leg, names, tetrahedron


@pytest.mark.parametrize("name", ["rock.xml", "ROCK.XML", "röck 岩.mjcf"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(tmp_path, monkeypatch, name, encoding):
    folder = tmp_path / "my modèles"
    (folder / "meshes").mkdir(parents=True)
    (folder / "meshes/rock.obj").write_bytes(tetrahedron(1).replace(b"\n", b"\r\n"))
    (folder / "leg.xml").write_bytes(LEG.replace("\n", "\r\n").encode("utf-8-sig"))
    xml = MESHED.replace("</mujoco>", '<include file="leg.xml"/></mujoco>')
    untidy = f'\n<?xml version="1.0"?>\n{xml}\n'.replace("\n", "\r\n\r\n")
    (folder / name).write_bytes(untidy.encode(encoding))
    monkeypatch.chdir(folder)
    model = mjcf.from_path(name)
    monkeypatch.chdir(tmp_path)

    assets = {"meshes/rock.obj": tetrahedron(1), "leg.xml": LEG}
    clean = mjcf.from_string(xml, assets).compile()
    assert_same_parameters(model.compile(), clean)
    assert_same_parameters(mjcf.from_string(untidy.encode(encoding), assets).compile(), clean)


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        (b"<mujoco>\n<worldbody>\n</mujoco>", "(?i)line"),
        (b"<mujoco><worldbody><geom sise='1'/></worldbody></mujoco>", "sise"),
        (b"<mujoco><include file='gone.xml'/></mujoco>", "gone.xml"),
        (b"<html/>", "html"),
        (b" \r\n", "empty"),
        ('<mujoco model="é"/>'.encode("latin-1"), "UTF-8"),
    ],
)
def test_malformed_xml(tmp_path, xml, message):
    (tmp_path / "bad.xml").write_bytes(xml)
    with pytest.raises(UsageError, match=message) as caught:
        mjcf.from_path(tmp_path / "bad.xml")
    assert "bad.xml'" in str(caught.value)
    with pytest.raises(UsageError, match=message):
        mjcf.from_string(xml)


def test_missing_files(tmp_path):
    with pytest.raises(UsageError, match=r"gone\.xml.*No such file"):
        mjcf.from_path(tmp_path / "gone.xml")
    with pytest.raises(UsageError, match="from_path"):
        mjcf.from_string(tmp_path / "gone.xml")
    arena, rock = mjcf.Model(), mjcf.from_string(MESHED)
    arena.attach(rock)
    with pytest.raises(UsageError, match=r"mesh 'rock'.*meshes/rock\.obj.*meshdir"):
        arena.compile()
    rock.assets["rock.obj"] = tetrahedron(1)
    assert arena.compile().nmesh == 1


def test_assets_that_come_through_an_xml_attach(tmp_path):
    (tmp_path / "parts/meshes").mkdir(parents=True)
    (tmp_path / "parts/meshes/rock.obj").write_bytes(tetrahedron(1))
    (tmp_path / "parts/rock.xml").write_text(MESHED)
    (tmp_path / "pile.xml").write_text("""<mujoco model="pile">
      <asset><model name="rock" file="parts/rock.xml"/></asset>
      <worldbody><frame><attach model="rock" body="rock" prefix="a-"/></frame></worldbody>
    </mujoco>""")
    arena = mjcf.Model()
    arena.attach(mjcf.from_path(tmp_path / "pile.xml"))
    compiled, file = arena.compile(), arena.export(tmp_path / "out")
    shutil.rmtree(tmp_path / "parts")
    assert compiled.body("pile/a-rock").mass == pytest.approx(1000 / 6)
    assert_same_parameters(mujoco.MjModel.from_xml_path(str(file)), compiled)


def test_what_xml_cannot_hold_is_refused(tmp_path):
    model = mjcf.Model()
    flat = mujoco.mjtTexture.mjTEXTURE_2D
    model.add_texture(name="paint", type=flat, height=1, width=1, nchannel=3).data = bytes(3)
    with pytest.raises(UsageError, match=r"buffer textures.*mj_saveModel"):
        model.export(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def quarry():
    arena = mjcf.Model()
    for edge in (1, 2):
        rock = mjcf.from_string(MESHED, {"rock.obj": tetrahedron(edge)})
        arena.attach(rock, freejoint=True).pos = [np.pi * edge, 1e-17, 1 / 3]
    limb = leg()
    limb.add_key(name="bent", qpos=[np.e])
    arena.compiler.degree = False
    arena.default.geom.rgba = [0, 1, 0, 1]
    arena.attach(limb)
    return arena


def test_assets_of_one_name_stay_apart():
    masses = [quarry().compile().body(name).mass[0] for name in ("rock/rock", "rock_1/rock")]
    np.testing.assert_allclose(masses, [1000 / 6, 8000 / 6], rtol=1e-6)  # Vertices are float32.


@pytest.mark.parametrize("name", ["new/my scène", "scene.zip", "scene.xml"])
def test_an_export_loads_from_anywhere_at_full_precision(tmp_path, name):
    arena = quarry()
    mjcf.Model().export(tmp_path / "here" / name)
    file = arena.export(tmp_path / "here" / name)
    shutil.move(tmp_path / "here", tmp_path / "there")
    moved = tmp_path / "there" / file.relative_to(tmp_path / "here")
    load = mujoco.MjSpec.from_zip if name.endswith("zip") else mujoco.MjSpec.from_file
    for loaded in (load(str(moved)), mjcf.from_path(moved)):
        assert_same_parameters(loaded.compile(), arena.compile())


def test_an_export_can_be_loaded_and_attached_again(tmp_path):
    outer = mjcf.Model()
    outer.attach(mjcf.from_path(quarry().export(tmp_path / "one")))
    again = mujoco.MjModel.from_xml_path(str(outer.export(tmp_path / "two")))
    np.testing.assert_array_equal(again.key_qpos, quarry().compile().key_qpos)


def test_an_export_leaves_other_files_alone(tmp_path):
    for name in ("notes.txt", "mine.zip", "mine.xml"):
        (tmp_path / name).write_text("mine")
    leg().export(tmp_path)
    for name in ("notes.txt", "mine.zip", "mine.xml"):
        with pytest.raises(UsageError, match=name):
            quarry().export(tmp_path / name)
        assert (tmp_path / name).read_text() == "mine"
    assert len(list(tmp_path.iterdir())) == 4


odd_text = st.text(
    st.sampled_from("<>&\"' ;#-]!")
    | st.characters(exclude_categories=["C"], exclude_characters="/"),
    min_size=1,
    max_size=8,
)


@given(odd_text)
@example('"/><body name="x')
@example("]]> --> &amp;\n<a>")
@example(" ")
def test_text_stays_text(text):
    arena, child, namespace = mjcf.Model(text), mjcf.Model(), text.replace("/", "")
    arena.comment = text
    child.worldbody.add_geom(child.add_default(text), name=text, size=[1, 0, 0])
    child.add_text(name=text, data=text)
    arena.attach(child, name=namespace)
    child.default.geom.condim = 1
    loaded = mujoco.MjModel.from_xml_string(arena.to_xml())
    assert names(loaded, "geom") == [f"{namespace}/{text}"]
    assert (loaded.nbody, loaded.geom_condim[0]) == (2, 1)
    assert loaded.text_data == text.encode() + b"\0"
