"""dm_control's tracking task on any file of clips, with no download."""

from dm_control import composer
from dm_control.locomotion import arenas
from dm_control.locomotion.mocap import loader
from dm_control.locomotion.tasks.reference_pose import tracking, types
from google.protobuf import descriptor

DATASET = ("clip_ids", "start_steps", "end_steps", "weights")


def _fill(self, proto, group, skip_fields=()):
    for field in proto.DESCRIPTOR.fields:
        is_message = field.type == descriptor.FieldDescriptor.TYPE_MESSAGE
        if field.name in group.attrs and field.name not in skip_fields and not is_message:
            if field.is_repeated:
                getattr(proto, field.name).extend(group.attrs[field.name])
            else:
                setattr(proto, field.name, group.attrs[field.name])


def mend_loader():
    """dm_control's reads `FieldDescriptor.label`, which protobuf 7 no longer has."""
    loader.HDF5TrajectoryLoader._fill_primitive_proto_fields = _fill


def load(path, walker, props=False, **options):
    mend_loader()
    dataset = types.ClipCollection(*(options.pop(x, None) for x in DATASET))
    options = {"ref_steps": (1, 2, 3, 4, 5), "reward_type": "comic"} | options
    task = tracking.MultiClipMocapTracking(
        walker, arenas.Floor(), str(path), dataset=dataset, disable_props=not props, **options
    )
    return composer.Environment(task, 30, 0, strip_singleton_obs_buffer_dim=True)
