"""Selects the features of a dataset that give a run's actions, observations and cameras."""

from collections.abc import Iterable, Mapping, Sequence

from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.formats.datasets import DatasetReader, ImageFeature, VectorFeature
from dagger_ros.formats.lerobot.names import list_action_names
from dagger_ros.formats.options import ImportOptions

_MAX_LISTED_KEYS = 40


def select_actions(reader: DatasetReader, keys: Sequence[str]) -> list[VectorFeature]:
    """Return the features `keys`, or else those that the format defines as the action."""
    layout = reader.layout
    features = {
        feature.key: feature
        for feature in (*layout.actions, *layout.other_vectors, *layout.observations)
    }
    unknown_keys = [key for key in keys if key not in features]
    if unknown_keys or not (keys or layout.actions):
        raise DaggerError(
            f"{reader.path} has no feature '{next(iter(unknown_keys), 'action')}'; give "
            f"--action-key with one of {_format_keys(features)}"
        )
    return [features[key] for key in dict.fromkeys(keys)] or layout.actions


def find_export_order(actions: Sequence[VectorFeature], stored_spec: Spec | None) -> list[int]:
    """Return the column indices that restore the order in which a run's action was exported."""
    names = [name for feature in actions for name in feature.value_names]
    if stored_spec and sorted(names) == sorted(exported_names := list_action_names(stored_spec)):
        return list(map(names.index, exported_names))
    return list(range(sum(feature.size for feature in actions)))


def select_observations(
    reader: DatasetReader, config: Config, options: ImportOptions
) -> list[VectorFeature]:
    """Return the format's observations and any other that a setting names, except the action."""
    layout = reader.layout
    requested_names = {*config.observations, *options.names.values()}
    others = [feature for feature in layout.other_vectors if feature.key in requested_names]
    features = [*layout.observations, *others]
    return [feature for feature in features if feature.key not in options.action_keys]


def match_cameras(
    reader: DatasetReader, spec: Spec, names: Mapping[str, str]
) -> dict[str, ImageFeature]:
    """Return each camera's feature by camera name. A camera that is not observed may lack one.

    Args:
        names: The dataset's name for a camera, where it differs.
    """
    features = reader.layout.images
    features_by_name = {feature.name.removesuffix("_image"): feature for feature in features}
    features_by_name |= {feature.name: feature for feature in features}
    features_by_name |= {feature.key: feature for feature in features}
    is_only_pair = len(features) == len(spec.all_cameras) == 1
    matches = {}
    for camera in spec.all_cameras:
        name = names.get(camera.name, camera.name.replace("/", "_"))
        if name in features_by_name:
            matches[camera.name] = features_by_name[name]
        elif is_only_pair and camera.name not in names:
            matches[camera.name] = features[0]
        elif camera in spec.cameras or camera.name in names:
            raise DaggerError(
                f"{reader.path} has no camera '{name}'; its cameras are "
                f"{_format_keys(feature.name for feature in features)}. Give --map "
                f"{camera.name}=NAME, or leave the camera out of `observations`"
            )
    return matches


def _format_keys(keys: Iterable[str]) -> str:
    return f"[{', '.join(list(keys)[:_MAX_LISTED_KEYS])}]"
