"""Writes small LeRobot, ALOHA and robomimic datasets, as their own tools lay them out."""

import io
import json

import av
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

HEIGHT, WIDTH = 72, 96
JOINT_NAMES = ["shoulder.pos", "elbow.pos"]
CAMERA_KEY = "observation.images.front"


def create_images(episode_index, frame_count):
    """Return images whose red level gives the frame, and whose blue level gives the episode."""
    images = np.zeros((frame_count, HEIGHT, WIDTH, 3), np.uint8)
    images[..., 0] = 20 * np.arange(frame_count)[:, None, None]
    images[..., 2] = 40 * episode_index
    return images


def identify_image(image):
    """Return the episode index and the frame index of an image from `create_images`."""
    red, _, blue = np.reshape(image, (-1, 3)).mean(axis=0)
    return round(blue / 40), round(red / 20)


def create_episode(episode_index, frame_count=5):
    """Return columns in which the shoulder falls by 0.01 a frame, and the action leads by one."""
    shoulder = 1 - 0.01 * np.arange(frame_count + 1)
    positions = np.stack([shoulder, np.full(frame_count + 1, 2.0 + episode_index / 10)], axis=1)
    return {"observation.state": positions[:-1], "action": positions[1:]}


def encode_image(image, image_format):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, image_format)
    return buffer.getvalue()


def write_video(path, images, fps):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        options = {"crf": "5", "g": "4"}
        stream = container.add_stream("libx264", fps, options, width=WIDTH, height=HEIGHT)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())


def write_table(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)


def write_lerobot(path, episodes, version="v3.0", fps=10, names=JOINT_NAMES, camera=None):
    """Write `episodes`, each a dict of columns. `camera` is None, "video" or "image"."""
    features = {
        key: {"dtype": "float32", "shape": list(np.shape(values)[1:]) or [1]}
        | {"names": names if np.ndim(values) > 1 else None}
        for key, values in episodes[0].items()
    }
    if camera:
        features[CAMERA_KEY] = {"dtype": camera, "shape": [3, HEIGHT, WIDTH]}
    tables, images = [], []
    for index, episode in enumerate(episodes):
        frame_count = len(next(iter(episode.values())))
        columns = {
            "timestamp": np.arange(frame_count, dtype=np.float32) / fps,
            "episode_index": [index] * frame_count,
            "task_index": [index % 2] * frame_count,
        }
        columns |= {key: np.asarray(values).tolist() for key, values in episode.items()}
        images.append(create_images(index, frame_count) if camera else [])
        if camera == "image":
            columns[CAMERA_KEY] = [{"bytes": encode_image(image, "PNG")} for image in images[-1]]
        tables.append(pa.table(columns))
    (path / "meta").mkdir(parents=True)
    write_files = _write_chunked_files if version == "v3.0" else _write_episode_files
    templates = write_files(path, tables, images if camera == "video" else None, fps)
    info = {"codebase_version": version, "fps": fps, "chunks_size": 2, "features": features}
    (path / "meta" / "info.json").write_text(json.dumps(info | templates))
    return path


def _write_episode_files(path, tables, images, fps):
    data_path = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    video_path = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
    for index, table in enumerate(tables):
        fields = {"episode_chunk": index // 2, "episode_index": index, "video_key": CAMERA_KEY}
        write_table(path / data_path.format(**fields), table)
        if images:
            write_video(path / video_path.format(**fields), images[index], fps)
    entries = {
        "episodes": [{"episode_index": index} for index in range(len(tables))],
        "tasks": [{"task_index": 1, "task": "pour"}, {"task_index": 0, "task": "lift"}],
    }
    for name, lines in entries.items():
        (path / "meta" / f"{name}.jsonl").write_text("\n".join(map(json.dumps, lines)) + "\n")
    return {"data_path": data_path, "video_path": video_path}


def _write_chunked_files(path, tables, images, fps):
    data_path = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    video_path = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    fields = {"chunk_index": 0, "file_index": 0, "video_key": CAMERA_KEY}
    write_table(path / data_path.format(**fields), pa.concat_tables(tables))
    times = np.cumsum([0, *map(len, tables)]) / fps
    zeros = [0] * len(tables)
    entries = {"episode_index": range(len(tables))}
    entries |= {"data/chunk_index": zeros, "data/file_index": zeros}
    if images:
        write_video(path / video_path.format(**fields), np.concatenate(images), fps)
        spans = {"from_timestamp": times[:-1], "to_timestamp": times[1:]}
        spans |= {"chunk_index": zeros, "file_index": zeros}
        entries |= {f"videos/{CAMERA_KEY}/{name}": values for name, values in spans.items()}
    write_table(path / "meta/episodes/chunk-000/file-000.parquet", pa.table(entries))
    tasks = pa.table({"task_index": [0, 1], "__index_level_0__": ["lift", "pour"]})
    write_table(path / "meta/tasks.parquet", tasks)
    return {"data_path": data_path, "video_path": video_path}


def write_aloha(path, episode_index, frame_count=5, is_compressed=False, **attributes):
    episode = create_episode(episode_index, frame_count)
    images = create_images(episode_index, frame_count)
    if is_compressed:
        # OpenCV, which ALOHA gives RGB images, writes their first channel as blue.
        jpegs = [encode_image(image[..., ::-1], "JPEG") for image in images]
        padded_size = max(map(len, jpegs)) + 7
        images = np.array([list(jpeg.ljust(padded_size, b"\0")) for jpeg in jpegs], np.uint8)
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.attrs.update(sim=False, compress=is_compressed, **attributes)
        file["action"] = episode["action"]
        file["observations/qpos"] = episode["observation.state"]
        file["observations/effort"] = np.full((frame_count, 2), 9.0)
        file["observations/images/front"] = images
    return path


def write_robomimic(path, episode_count=3, **env_options):
    """Write demonstrations of which the odd ones succeed."""
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        options = {"control_freq": 20, "reward_shaping": False} | env_options
        data.attrs["env_args"] = json.dumps({"env_name": "Lift", "env_kwargs": options})
        for index in range(episode_count):
            episode, demo = create_episode(index), data.create_group(f"demo_{index}")
            demo["actions"] = episode["action"]
            demo["actions_abs"] = -episode["action"]
            demo["rewards"] = [0, 0, 0, index % 2, 0]
            demo["dones"] = [0, 0, 0, 0, 1]
            demo["obs/joint_pos"] = episode["observation.state"]
            demo["obs/front_image"] = create_images(index % 6, 5)
            demo["obs/front_depth"] = np.full((5, HEIGHT, WIDTH, 1), 1.2345, np.float32)
        file["mask/valid"] = np.array(["demo_2", "demo_1"], "S")
    return path
