import json

import numpy as np
import pandas as pd
import pytest

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.step import Row
from dagger_ros.data.originals.reader import OriginalsReader
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.formats.exporter import export_dataset
from dagger_ros.formats.importer import import_dataset
from dagger_ros.formats.lerobot import writer
from support import QUICK_SETTINGS, SPEC, create_step, read_directory, read_step_rows, run_cli_json
from toy_envs import CameraReach, Reach, camera_reach_expert, reach_expert


def import_source(run, source, config):
    return import_dataset(run, source, config)


def test_round_trip_preserves_videos_labels_and_interventions(tmp_path, monkeypatch):
    run, export_directory, reimported_run = tmp_path / "run", tmp_path / "out", tmp_path / "again"
    learner = {"updates": 1, "camera_effort": 1}
    dagger_ros.train(
        CameraReach,
        camera_reach_expert,
        labels=100,
        beta="first",
        image_size=30,
        run=run,
        learner=learner,
    )
    monkeypatch.setattr(writer, "_FILE_SECONDS", 6)
    export_dataset(Run(run), export_directory, "lerobot", fps=None, task="reach the <spot>")
    rows, frames = read_step_rows(run), pd.read_parquet(export_directory / "data")
    assert len(list(export_directory.glob("videos/*/*/*.mp4"))) > 1
    assert frames["intervention"].tolist() == [row["driver"] == "expert" for row in rows]
    assert [action.tolist() for action in frames["action"]] == [
        row["label"] or row["action"] for row in rows
    ]
    assert (frames["timestamp"] - frames["frame_index"] / 10).abs().max() < 1e-4
    assert pd.read_parquet(export_directory / "meta" / "tasks.parquet").index.tolist() == [
        "reach the <spot>"
    ]
    stats = json.loads((export_directory / "meta" / "stats.json").read_text())["action"]
    assert stats["std"] == pytest.approx(np.stack(frames["action"]).std(axis=0), rel=1e-5)

    (note,) = import_source(reimported_run, export_directory, Run(run).load_config())["notes"]
    assert f"A policy drove {len(rows) - 100} frames" in note
    (camera,) = Run(run).spec.cameras
    originals = OriginalsReader(Run(run).read_steps(), Run(run).spec)
    for original, reimported in zip(rows, read_step_rows(reimported_run), strict=True):
        assert all(
            original[key] == reimported[key]
            for key in ("observation", "label", "driver", "episode")
        )
        expected = camera.preprocess(originals.read_image(original["index"], camera.name))
        pixels = np.frombuffer(reimported["pixels"], np.uint8).astype(int)
        assert np.abs(pixels - expected).mean() < 2
    assert import_source(reimported_run, export_directory, Run(run).load_config())["steps"] == 0

    last_video = max(export_directory.glob("videos/*/*/*.mp4"))
    last_video.write_bytes(last_video.read_bytes()[:500])
    monkeypatch.setattr("dagger_ros.formats.blocks._MAX_ROWS", 10)
    with pytest.raises(DaggerError, match="mp4 is missing or damaged"):
        import_source(tmp_path / "new", export_directory, Run(run).load_config())
    assert not (tmp_path / "new").exists()


def test_imported_demonstrations_train_first_model_and_spend_no_budget(tmp_path):
    demonstration_run, export_directory, run = (
        tmp_path / "shown",
        tmp_path / "out",
        tmp_path / "run",
    )
    dagger_ros.train(
        Reach, reach_expert, labels=150, method="bc", run=demonstration_run, **QUICK_SETTINGS
    )
    assert (
        run_cli_json("export", demonstration_run, "--to", "lerobot", export_directory)["steps"]
        == 150
    )
    import_source(run, export_directory, Run(demonstration_run).load_config())
    result = dagger_ros.train(Reach, reach_expert, labels=60, run=run, **QUICK_SETTINGS)
    live_rows = read_step_rows(run)[150:]
    assert (live_rows[0]["model"], sum(row["asked"] for row in live_rows), result.labels) == (
        1,
        60,
        60,
    )
    assert Run(run).summarize()["labels"] == 210

    assert (
        import_source(
            run, export_directory, Run(demonstration_run).load_config({"labels": 1, "seed": 5})
        )["steps"]
        == 0
    )
    before, info_path = read_directory(run), export_directory / "meta" / "info.json"
    with pytest.raises(DaggerError, match="observation has 4 values, and the robot's has 6"):
        import_source(run, export_directory, Run(run).load_config({"env_args.size": 3}))
    info = json.loads(info_path.read_text())
    for changes, message in (
        ({"codebase_version": "v1.6"}, "expected v2.0"),
        ({"data_path": "../x"}, "outside"),
        ({"features": {}}, "no feature .action."),
    ):
        info_path.write_text(json.dumps(info | changes))
        with pytest.raises(DaggerError, match=message):
            import_source(run, export_directory, Run(run).load_config())
    assert read_directory(run) == before

    info["features"]["action"]["names"].reverse()
    info_path.write_text(json.dumps(info))
    import_source(tmp_path / "swapped", export_directory, Run(run).load_config())
    assert (
        read_step_rows(tmp_path / "swapped")[0]["label"]
        == read_step_rows(demonstration_run)[0]["label"][::-1]
    )


def test_export_omits_hidden_steps_and_deinterleaves_fleet_episodes(tmp_path):
    config = loader.apply_overrides({"env": "e", "expert": "joystick"}, {})
    with open_dataset_writer(tmp_path / "run", config, SPEC) as dataset:
        for index in range(10):
            hides = (4, 7) if index == 8 else None
            dataset.append(
                Row(
                    np.full(3, index),
                    create_step(index, robot="ab"[index % 2], episode=index % 2, hides=hides),
                )
            )
    summary = export_dataset(Run(tmp_path / "run"), tmp_path / "out", "lerobot", fps=5, task="")
    frames = pd.read_parquet(tmp_path / "out" / "data")
    episodes = [
        [state[0] for state in group]
        for _, group in frames.groupby("episode_index")["observation.state"]
    ]
    assert episodes == [[0, 2], [8], [1, 3, 5, 7, 9]]
    assert summary["skipped"] == {"discarded or undone": 2}
    assert run_cli_json("fit", tmp_path / "run")["best_model"] == 1  # Its round was still open.
