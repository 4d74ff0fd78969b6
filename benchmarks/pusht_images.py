"""PushT from 96x96 images and the pusher's position, with the protocol of part `pusht`.

The images are rendered from the block's corners in `PUSHT_DATASET`. The dataset that is imported
does not contain those corners.
"""

import io
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from benchmarks import pusht
from benchmarks.common import OUTPUT_DIRECTORY

_CORNERS_KEY, _IMAGE_KEY = "observation.environment_state", "observation.image"
_IMAGE_FEATURE = {"dtype": "image", "shape": [96, 96, 3], "names": ["height", "width", "channel"]}


def render_png(env: Any, position: list[float], corners: list[float]) -> bytes:
    """Return the unwrapped `env`'s image of a pusher's `position` and a block's 8 `corners`."""
    # The block's origin is midway between its first two corners, which lie on its x axis.
    left, right = np.reshape(corners, (-1, 2))[:2]
    x, y = right - left
    env.agent.position = position
    env.block.angle = float(np.arctan2(y, x))  # First, since it moves the origin.
    env.block.position = ((left + right) / 2).tolist()
    for body in (env.agent, env.block):
        env.space.reindex_shapes_for_body(body)
    file = io.BytesIO()
    Image.fromarray(env.get_obs()["pixels"]).save(file, "png", compress_level=1)
    return file.getvalue()


def write_image_dataset(source: Path, destination: Path, env: Any) -> None:
    """Copy the keypoint dataset at `source`, with images instead of the block's corners."""
    shutil.rmtree(destination, ignore_errors=True)
    for source_path in source.glob("*/**/*.parquet"):
        table = pq.read_table(source_path)
        if _CORNERS_KEY in table.column_names:
            states = table.select(["observation.state", _CORNERS_KEY]).to_pylist()
            images = [{"bytes": render_png(env, *state.values()), "path": ""} for state in states]
            table = table.drop_columns(_CORNERS_KEY).append_column(_IMAGE_KEY, pa.array(images))
        path = destination / source_path.relative_to(source)
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, path)
    info = json.loads((source / "meta/info.json").read_text())
    del info["features"][_CORNERS_KEY]
    info["features"][_IMAGE_KEY] = _IMAGE_FEATURE
    (destination / "meta/info.json").write_text(json.dumps(info))


def main() -> None:
    """Render the dataset unless an earlier call has, and run the benchmark on it."""
    source = pusht.get_keypoint_dataset()
    env = pusht.create_env("pixels_agent_pos")
    dataset = OUTPUT_DIRECTORY / "pusht_images_dataset"
    if not (dataset / "meta/info.json").exists():
        env.reset(seed=0)
        write_image_dataset(source, dataset, env.unwrapped)
    pusht.run_benchmark("pusht_images", "PushT from images", dataset, env)
