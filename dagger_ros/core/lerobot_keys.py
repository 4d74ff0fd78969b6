"""LeRobot's feature names, which an export and a request to a policy server share."""

from dagger_ros.core.camera import Camera

STATE_KEY = "observation.state"
IMAGE_KEY_PREFIX = "observation.images."


def get_image_key(camera: Camera) -> str:
    """Return the LeRobot feature name of a camera."""
    return IMAGE_KEY_PREFIX + camera.name.replace("/", "_")
