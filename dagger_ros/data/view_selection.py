"""Finds the training view of a run that a config and a robot's spec describe."""

from typing import TYPE_CHECKING

from dagger_ros.config.schema import Config
from dagger_ros.config.training_choices import get_architecture_settings
from dagger_ros.core.spec import Spec
from dagger_ros.data import manifest
from dagger_ros.data.manifest import Manifest
from dagger_ros.data.views import View

if TYPE_CHECKING:
    from dagger_ros.data.run import Run

# The fields of a spec that the sensors which the policy does not see can change.
_RECORDING_FIELDS = {"available_parts", "available_cameras", "tuple_paths", "encoding"}


def select_view(run: Run, config: Config, spec: Spec) -> Manifest:
    """Return the run's manifest with that view as the current one, and added if it is new.

    A run with steps keeps its action limits, and an older encoding that its sensors depend on.
    """
    stored = run.manifest
    if not manifest.has_run_data(run.path):
        spec = spec.replace(is_from_dataset=config.spec_from_dataset)
        return Manifest(stored.format, stored.run_id, spec)
    first_view = View(
        spec=run.spec, architecture=get_architecture_settings(run.load_config().learner)
    )
    views = list(stored.views or [first_view])
    spec = spec.with_encoding(stored.required_encoding or spec.encoding)
    action = run.spec.action
    if config.spec_from_dataset:
        low = tuple(map(min, action.low, spec.action.low, strict=False))
        high = tuple(map(max, action.high, spec.action.high, strict=False))
        action = action.model_copy(update={"low": low, "high": high})
    spec = spec.replace(action=action, is_from_dataset=config.spec_from_dataset)
    for index, view in enumerate(views):
        if view.matches(spec, config.learner):
            available = spec.model_dump(include=_RECORDING_FIELDS)
            views[index] = view.model_copy(update={"spec": view.spec.replace(**available)})
            break
    else:
        index = len(views)
        views.append(View(spec=spec, architecture=get_architecture_settings(config.learner)))
    return stored._replace(
        spec=views[index].spec, views=tuple(views) if len(views) > 1 else (), view_index=index
    )
