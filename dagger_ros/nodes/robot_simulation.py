"""The robot node's simulation. A real robot's node never imports this."""

from pathlib import Path

from dagger_ros.config.schema import Config
from dagger_ros.sim.simulation import GymnasiumRobot, get_image_render_mode, get_window_render_mode


def create_simulation(config: Config, *, has_console: bool) -> GymnasiumRobot:
    """Return a simulated robot that renders to a window, for the console, or not at all."""
    render_mode = get_window_render_mode(config)
    if has_console and not render_mode:
        render_mode = get_image_render_mode(config)
    return GymnasiumRobot(config, render_mode=render_mode)


def adopt_stored_encoding(
    config: Config, simulation: GymnasiumRobot, run_directory: Path | None
) -> None:
    """Encode observations as the deployed model or the resumed run does. This may change the spec.

    An older encoding reads greyscale images and frame stacks as vectors, not as cameras.
    """
    if not any(camera.array_shape for camera in simulation.spec.cameras):
        return
    # Rarely needed, and slow to import.
    from dagger_ros.data.run_encoding import read_run_encoding
    from dagger_ros.policies.model_encoding import read_model_encoding

    if config.mode.is_deployment:
        simulation.set_encoding(read_model_encoding(Path(config.model).expanduser()))
    elif run_directory:
        simulation.set_encoding(read_run_encoding(run_directory))
