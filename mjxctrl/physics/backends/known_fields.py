"""Every field of `MjModel` and `MjOption`, by how the engine treats it. Any other is refused.

A new release of MuJoCo adds fields for its new features, which the engine would ignore.
"""

import dataclasses
from collections.abc import Iterator

import mujoco
import numpy as np

from mjxctrl.physics.engine.model import Model

# The families that are only drawn or stored, and those that `coverage` refuses as a whole.
_INERT_FAMILIES = ("light_", "tex_", "mat_", "skin_", "name", "text_", "tuple_", "numeric_", "key_")
_REFUSED_FAMILIES = ("flex", "efm", "plugin", "oct_")

# Real numbers that no stage of a step reads, in C or here.
_INERT = """
    actuator_length0 actuator_user body_user cam_distortion cam_ipd cam_user dof_M0 dof_length
    geom_user jnt_user sensor_noise sensor_user site_rgba site_user tendon_rgba tendon_user
    tendon_width
"""
# C's bounding volumes, which change no result as long as they bound. The engine makes its own.
_BOUNDS = "body_margin bvh_aabb geom_aabb"
_READ_BY_MJX = (
    "cam_fovy cam_intrinsic cam_mat0 cam_pos cam_pos0 cam_poscom0 cam_quat cam_sensorsize"
)
# Each is refused by `coverage` unless it is zero.
_LACKING = """
    actuator_delay geom_surfacevel jnt_springyield sensor_delay sensor_interval tendon_springyield
    wrap_capstan
"""
# Read from the compiled model, checked by `coverage`, or no more than an index into other fields.
_STRUCTURE = """
    B_colind B_rowadr B_rownnz D_colind D_diag D_rowadr D_rownnz M_colind M_rowadr M_rownnz mapD2M
    mapM2D mapM2M actuator_actnum actuator_ctrladr actuator_ctrlnum actuator_ctrlspec
    actuator_history actuator_historyadr actuator_outadr actuator_outnum actuator_plugin
    body_bvhadr body_bvhnum body_conaffinity body_contype body_dofadr body_dofnum body_geomadr
    body_geomnum body_jntadr body_jntnum body_plugin body_simple body_treeid body_weldid bvh_child
    bvh_depth bvh_nodeid cam_bodyid cam_mode cam_output cam_projection cam_resolution
    cam_targetbodyid cap_tendonid dof_Madr dof_simplenum dof_treeid eq_active0 exclude_signature
    geom_castshadow geom_conaffinity geom_condim geom_contype geom_group geom_plugin geom_priority
    hfield_adr hfield_ncol hfield_nrow hfield_pathadr hfield_size jnt_actuatorid jnt_bodyid
    jnt_group jnt_plasticadr jnt_type mesh_bvhadr mesh_bvhnum mesh_extrema mesh_face mesh_faceadr
    mesh_facenormal mesh_facenum mesh_facetexcoord mesh_graph mesh_graphadr mesh_hullblk
    mesh_hulledge_id mesh_hulledge_vert mesh_hullvertadr mesh_normal mesh_normaladr mesh_normalnum
    mesh_octadr mesh_octnum mesh_pathadr mesh_polyadr mesh_polymap mesh_polymapadr mesh_polymapnum
    mesh_polynormal mesh_polynum mesh_polyvert mesh_polyvertadr mesh_polyvertnum mesh_pos mesh_quat
    mesh_scale mesh_texcoord mesh_texcoordadr mesh_texcoordnum mesh_vert mesh_vertadr mesh_vertnum
    pair_dim pair_geom1 pair_geom2 pair_signature sensor_datatype sensor_history sensor_historyadr
    sensor_plugin site_dataid site_group site_matid ten_J_colind ten_J_rowadr ten_J_rownnz
    tendon_actuatorid tendon_adr tendon_capadr tendon_capnum tendon_group tendon_matid tendon_num
    tendon_plasticadr tendon_slipadr tendon_tensionref tendon_treeid tendon_treenum tree_bodyadr
    tree_bodynum tree_dofadr tree_dofnum tree_sleep_policy wrap_objid wrap_type
"""
# The solver's settings only say how C reaches the solution, and the `o_` ones need a flag.
_OPTIONS = """
    ccd_iterations ccd_tolerance cone density disableactuator disableflags enableflags fricmix
    gravity impratio integrator iterations jacobian ls_iterations ls_tolerance magnetic
    noslip_iterations noslip_tolerance o_friction o_margin o_solimp o_solref sdf_initpoints
    sdf_iterations sleep_tolerance solmix solver timestep tolerance viscosity wind
"""

LACKING = frozenset(_LACKING.split())
_KNOWN = frozenset(f"{_INERT} {_BOUNDS} {_READ_BY_MJX} {_STRUCTURE}".split()) | LACKING
_KNOWN |= {field.name for field in dataclasses.fields(Model)}


def unknown_fields(model: mujoco.MjModel) -> Iterator[str]:
    """Those that are in use: an option at other than its default, or an array that is not zero."""
    for name in _public(model):
        if name not in _KNOWN and not name.startswith(_INERT_FAMILIES + _REFUSED_FAMILIES):
            values = getattr(model, name)
            if isinstance(values, np.ndarray) and values.any():
                yield name
    defaults = type(model.opt)()
    for name in sorted(set(_public(model.opt)) - set(_OPTIONS.split())):
        if np.any(getattr(model.opt, name) != getattr(defaults, name)):
            yield f"opt.{name}"


def _public(struct: object) -> list[str]:
    return [name for name in dir(struct) if not name.startswith("_")]
