"""The base of the PyBullet tasks: a client wrapper, rendering and the Gymnasium interface."""

import contextlib
import dataclasses
import functools
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
from numpy.typing import ArrayLike, NDArray

from dagger_ros.core.descriptors import preserve_descriptors

Array = NDArray[np.float64]
Action = NDArray[np.float32]
Observation = dict[str, NDArray[Any]]
Colour = tuple[float, float, float, float]

CONTROL_RATE = 10  # Hz
FRAME_WIDTH, FRAME_HEIGHT = 320, 240
# Indices into a contact tuple of `getContactPoints`.
CONTACT_LINK_A, CONTACT_DISTANCE, CONTACT_NORMAL_FORCE = 3, 8, 9


@contextlib.contextmanager
def _suppress_native_output() -> Iterator[None]:
    """Redirect file descriptors 1 and 2 to the null device, to suppress the output of C code."""
    with preserve_descriptors(), Path(os.devnull).open("wb") as null:
        for descriptor in (1, 2):
            os.dup2(null.fileno(), descriptor)
        yield


with _suppress_native_output():
    import pybullet as pybullet  # The tasks import it from here, to suppress its banner.


def create_box_space(low: ArrayLike, high: ArrayLike) -> gymnasium.spaces.Box[np.float32]:
    """Return a float32 box with the shape of its bounds."""
    return gymnasium.spaces.Box(np.asarray(low, np.float32), np.asarray(high, np.float32))


def create_image_space(width: int, height: int) -> gymnasium.spaces.Box[np.uint8]:
    """Return the space of a camera's RGB frames."""
    return gymnasium.spaces.Box(0, 255, (height, width, 3), np.uint8)


def create_circle(centre: ArrayLike, radius: float) -> Array:
    """Return a closed, anticlockwise polyline of shape (N, 2)."""
    angles = np.linspace(0, 2 * np.pi, 21)
    points: Array = radius * np.column_stack([np.cos(angles), np.sin(angles)]) + np.asarray(centre)
    return points


def create_triangle_strip(
    first: Array, first_height: float, second: Array, second_height: float
) -> Array:
    """Return the triangle vertices, (6N - 6, 3), between two horizontal polylines, (N, 2)."""
    a = np.column_stack([first, np.full(len(first), first_height)])
    b = np.column_stack([second, np.full(len(second), second_height)])
    return np.stack([a[:-1], a[1:], b[1:], a[:-1], b[1:], b[:-1]], axis=1).reshape(-1, 3)


@dataclasses.dataclass(frozen=True)
class Viewpoint:
    """A view of `target` from `distance` metres away. Angles are in degrees.

    Attributes:
        field_of_view: The vertical field of view.
        clip_range: The distances of the near and far clipping planes.
    """

    target: Sequence[float] | Array
    distance: float
    yaw: float
    pitch: float
    field_of_view: float = 45
    clip_range: tuple[float, float] = (0.1, 30)


class World:
    """One PyBullet client. Every PyBullet function is available as a method bound to it."""

    def __init__(self, *, window: bool) -> None:
        """Connect in GUI mode if `window`, else in DIRECT mode. A process can have one GUI."""
        self._mesh_lists: dict[tuple[str, int], list[list[float]]] = {}
        with _suppress_native_output():
            self._client_id: int = pybullet.connect(pybullet.GUI if window else pybullet.DIRECT)
            self._finalizer = weakref.finalize(self, _disconnect_client, self._client_id)
            # The GUI thread prints until its first frame, so render one while output is suppressed.
            if window:
                self.configureDebugVisualizer(pybullet.COV_ENABLE_GUI, False)
                self.configureDebugVisualizer(pybullet.COV_ENABLE_MOUSE_PICKING, False)
                self.getCameraImage(1, 1, renderer=pybullet.ER_BULLET_HARDWARE_OPENGL)
                self.configureDebugVisualizer(pybullet.COV_ENABLE_RENDERING, False)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Bind a PyBullet function to this client."""
        if name.startswith("_"):
            raise AttributeError(name)
        # PyBullet reuses client IDs, so a call on a closed world could modify another world.
        if not self._finalizer.alive:
            raise RuntimeError(f"cannot call {name}: this environment is closed")
        return functools.partial(getattr(pybullet, name), physicsClientId=self._client_id)

    def close(self) -> None:
        """Disconnect the client. Idempotent."""
        self._finalizer()

    def configure(self, *, substeps: int, solver_iterations: int) -> None:
        """Enable gravity, and set the duration of `stepSimulation` to one control period."""
        self.setGravity(0, 0, -9.81)
        self.setPhysicsEngineParameter(
            fixedTimeStep=1 / CONTROL_RATE,
            numSubSteps=substeps,
            numSolverIterations=solver_iterations,
            deterministicOverlappingPairs=True,
        )

    def add_body(
        self, collision: int, position: Sequence[float] = (0, 0, 0), visual: int | None = None
    ) -> int:
        """Add a static body, and return its ID. Without a `visual` shape it is invisible."""
        if visual is None:
            # Otherwise Bullet spends time deriving a visual shape from the collision shape.
            visual = self.createVisualShape(
                pybullet.GEOM_BOX, halfExtents=(1e-4,) * 3, rgbaColor=(0, 0, 0, 0)
            )
        body: int = self.createMultiBody(0, collision, visual, position, useMaximalCoordinates=True)
        return body

    def add_barrier(self, vertices: Array) -> int:
        """Add a static, invisible body from the vertices of T triangles, shape (3T, 3)."""
        mesh = self._create_mesh_arguments(vertices)
        return self.add_body(self.createCollisionShape(pybullet.GEOM_MESH, **mesh))

    def add_scenery(
        self, shape: int, colour: Colour, position: Sequence[float] = (0, 0, 0), **geometry: Any
    ) -> int:
        """Add a visual shape without collisions, and return the body ID."""
        visual = self.createVisualShape(shape, rgbaColor=colour, **geometry)
        body: int = self.createMultiBody(baseVisualShapeIndex=visual, basePosition=position)
        self.changeVisualShape(body, -1, specularColor=(0, 0, 0))
        return body

    def add_mesh(self, vertices: Array, colour: Colour) -> int:
        """Add flat-shaded scenery from the anticlockwise vertices of T triangles, shape (3T, 3)."""
        a, b, c = vertices[0::3], vertices[1::3], vertices[2::3]
        normals = np.cross(b - a, c - a).repeat(3, axis=0)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
        mesh = self._create_mesh_arguments(
            vertices, normals=normals, uvs=np.zeros((len(vertices), 2))
        )
        return self.add_scenery(pybullet.GEOM_MESH, colour, **mesh)

    def add_cylinder(self, centre: ArrayLike, radius: float, height: float, colour: Colour) -> int:
        """Add an upright cylinder as a mesh, since the renderer shades GEOM_CYLINDER wrongly."""
        rim = create_circle(centre, radius)
        side = create_triangle_strip(rim, 0, rim, height)
        top = create_triangle_strip(rim, height, create_circle(centre, 0), height)
        return self.add_mesh(np.concatenate([side, top]), colour)

    def add_ground(self, height: float) -> None:
        """Add a ground plane at `height` (m), wide enough to fill the camera's view."""
        self.add_scenery(
            pybullet.GEOM_BOX,
            (0.8, 0.84, 0.88, 1),
            (0, 0, height - 0.01),
            halfExtents=(20, 20, 0.01),
        )

    def set_window_camera(self, camera: Viewpoint) -> None:
        """Set the GUI's camera. It has no effect in DIRECT mode."""
        self.resetDebugVisualizerCamera(camera.distance, camera.yaw, camera.pitch, camera.target)

    def compute_camera_matrices(
        self, camera: Viewpoint, aspect_ratio: float
    ) -> tuple[Sequence[float], Sequence[float]]:
        """Return the view and projection matrices, each as 16 values in column-major order."""
        view = self.computeViewMatrixFromYawPitchRoll(
            camera.target, camera.distance, camera.yaw, camera.pitch, roll=0, upAxisIndex=2
        )
        projection = self.computeProjectionMatrixFOV(
            camera.field_of_view, aspect_ratio, *camera.clip_range
        )
        return view, projection

    def render_image(
        self, camera: Viewpoint, width: int = FRAME_WIDTH, height: int = FRAME_HEIGHT
    ) -> NDArray[np.uint8]:
        """Render an RGB frame of shape (height, width, 3) in software."""
        _, _, pixels, *_ = self.getCameraImage(
            width,
            height,
            *self.compute_camera_matrices(camera, width / height),
            lightDirection=(0.4, -0.6, 1.0),
            lightAmbientCoeff=0.6,
            lightDiffuseCoeff=0.45,
            lightSpecularCoeff=0.0,
            flags=pybullet.ER_NO_SEGMENTATION_MASK,
            renderer=pybullet.ER_TINY_RENDERER,
        )
        rgba = np.frombuffer(bytes(pixels), np.uint8).reshape(height, width, 4)
        return rgba[..., :3].copy()

    def _create_mesh_arguments(self, vertices: Array, **attributes: Array) -> dict[str, Any]:
        """Convert arrays to lists. The lists are reused, since PyBullet leaks its references."""
        arguments: dict[str, Any] = {"indices": _get_vertex_indices(len(vertices))}
        for name, array in {"vertices": vertices, **attributes}.items():
            key = name, len(array)
            if key not in self._mesh_lists:
                self._mesh_lists[key] = array.tolist()
            arguments[name] = self._mesh_lists[key]
            for row, values in zip(arguments[name], array.tolist(), strict=True):
                row[:] = values
        return arguments


@functools.cache
def _get_vertex_indices(count: int) -> tuple[int, ...]:
    return tuple(range(count))


def _disconnect_client(client_id: int) -> None:
    # The user may have closed the window already.
    with _suppress_native_output(), contextlib.suppress(pybullet.error):
        pybullet.disconnect(client_id)


@dataclasses.dataclass(frozen=True)
class StepOutcome:
    """The reward and the termination flags of one control step."""

    reward: float
    success: bool
    failure: bool


class BulletEnv(gymnasium.Env[Observation, Action], ABC):
    """A task whose episode depends only on the seed and the actions.

    Attributes:
        action_names: The name of each action component.
        time_limit: Control steps after which an episode is truncated.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": CONTROL_RATE}  # noqa: RUF012
    action_names: ClassVar[tuple[str, ...]]
    time_limit: ClassVar[int]
    action_space: gymnasium.spaces.Box[np.float32]
    observation_space: gymnasium.Space[Any]

    def __init__(self, render_mode: str | None) -> None:
        """Connect a private PyBullet client."""
        modes = [None, *self.metadata["render_modes"]]
        if render_mode not in modes:
            raise ValueError(f"Unknown render_mode {render_mode!r}; choose from {modes}.")
        self.render_mode = render_mode
        self.world = World(window=render_mode == "human")
        self._step_count: int | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start an episode on a new random layout."""
        super().reset(seed=seed)
        self._step_count = 0
        # The GUI would otherwise render a frame for every body that is added.
        self.world.configureDebugVisualizer(pybullet.COV_ENABLE_RENDERING, False)
        self._reset_scene()
        self.world.set_window_camera(self._get_viewpoint())
        self.world.configureDebugVisualizer(pybullet.COV_ENABLE_RENDERING, True)
        return self._observe(), {"is_success": False}

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Apply an action, clipped to the action space, for one control period."""
        if self._step_count is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        command = np.asarray(action, np.float64)
        if command.shape != self.action_space.shape or not np.isfinite(command).all():
            raise ValueError(f"Expected finite values for {self.action_names}, got {action!r}.")
        outcome = self._advance(command.clip(self.action_space.low, self.action_space.high))
        self._step_count += 1
        terminated = outcome.success or outcome.failure
        truncated = not terminated and self._step_count >= self.time_limit
        info = {"is_success": outcome.success}
        return self._observe(), outcome.reward, terminated, truncated, info

    def render(self) -> Any:
        """Return an RGB frame in "rgb_array" mode, and None in any other mode."""
        if self.render_mode != "rgb_array":
            return None
        return self.world.render_image(self._get_viewpoint())

    def close(self) -> None:
        """Release the PyBullet client. Idempotent."""
        self.world.close()

    @abstractmethod
    def privileged_state(self) -> Array:
        """Return the input of the task's scripted expert. It has no side effects."""

    @abstractmethod
    def _reset_scene(self) -> None:
        """Sample a layout, and clear all simulator state of earlier episodes."""

    @abstractmethod
    def _advance(self, action: Array) -> StepOutcome:
        """Simulate one control period."""

    @abstractmethod
    def _observe(self) -> Observation:
        """Read the sensors."""

    @abstractmethod
    def _get_viewpoint(self) -> Viewpoint:
        """Return the current viewpoint for `render` and the GUI."""
