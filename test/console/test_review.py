"""The console on a stored run, without a graph."""

import asyncio
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import aiohttp
import numpy as np
import pytest
from console_pages import check_layout, expect_result, expect_text, open_pages, read_colour
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from stored_runs import CONFIG, STEP_COUNT, create_run

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.console.review_server import create_review_server
from dagger_ros.console.stored_run import StoredRun
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.step import Progress, Row
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.loop import run_dagger
from support import (
    SPEC,
    assert_clear_error,
    create_step,
    invoke_cli,
    read_directory,
    write_toy_config,
)

FORMAT1_RUNS = Path(__file__).parents[1] / "fixtures" / "format1" / "runs"


@pytest.fixture(scope="module")
def stored_run(tmp_path_factory):
    return create_run(tmp_path_factory.mktemp("stored") / "run")


def append_episode(dataset, episode, drivers, **last_step):
    """Append one step for each of the letters p (policy), e (expert) and h (hold)."""
    progress = dataset.synced_progress
    label_count = progress.labels
    for row, letter in enumerate(drivers):
        is_expert = letter == "e"
        label_count += is_expert
        changes = {
            "episode": episode,
            "driver": {"p": "policy", "e": "expert", "h": "hold"}[letter],
            "engaged": is_expert,
            "asked": is_expert,
            "label": [0.5, 0.5] if is_expert else None,
            "labels": label_count,
        }
        if row == len(drivers) - 1:
            changes |= last_step
        dataset.append(Row(np.zeros(3), create_step(progress.steps + row, **changes)))
    dataset.sync()


@pytest.mark.requires_program("chromium")
def test_finished_run_is_played_edited_and_pinned_in_the_browser(tmp_path):
    run = tmp_path / "run"
    settings = {"env": "console_envs:RenderedReach", "episode_steps": 4, "beta": "exponential"}
    config = write_toy_config(tmp_path, **settings, labels=240, task="<img src=x> & go")
    run_dagger(loader.load_config(config), run, on_round=lambda _: None)
    episodes = dagger_ros.list_episodes(run)
    number = next(item.episode for item in reversed(episodes) if 0 < item.labels < item.steps)
    with closing(create_review_server(run)) as server, open_pages() as open_page:
        page = open_page(server.url)
        expect_text(page, "#page-text", f"{len(episodes)} episodes, page 1 of")
        page.click("#older")
        expect(page.locator("#episode-list tbody tr").first).to_have_attribute(
            "data-episode", str(episodes[-51].episode)
        )
        page.fill("#episode-number", "99999")
        page.keyboard.press("Enter")
        expect_text(page, "#playback", "The run has no episode 99999")
        page.fill("#episode-number", "0")
        page.keyboard.press("Enter")
        expect_text(page, "#episode-header", "<img src=x> & go")
        page.click("#simulate")
        page.click("#play")
        expect(page.locator("#stored-views .view")).to_have_attribute("data-row", "3")
        point = Run(run).read_steps()["observation"][3].as_py()[2]
        red, _, _ = read_colour(page, "#stored-views .view")
        assert red == pytest.approx(128 + 100 * np.tanh(point), abs=3)

        page.locator("#takeovers").get_by_text("Discard").dblclick()
        expect_result(page, "Discarded a takeover in episode 0: 4 labels are hidden")
        page.locator("#takeovers").get_by_text("Restore").click()
        expect_result(page, "Restored a takeover in episode 0")
        page.fill("#episode-number", str(number))
        page.keyboard.press("Enter")
        expect_text(page, "#episode-header", f"Episode {number}")
        page.get_by_text("Mark success").click()
        expect_text(page, "#episode-header .badge", "success")
        page.get_by_text("Discard episode").click()
        page.click("[data-filter=hidden]")
        expect(page.locator("#episode-list tbody tr")).to_have_count(1)
        check_layout(page, "review")
        page.get_by_text("Restore episode").click()
        expect_result(page, f"Restored episode {number}")

        page.click("[data-tab=models]")
        page.locator("[data-model='1']").get_by_text("Pin").click()
        expect_text(page, "[data-model='1'] .badge", "pinned")
        check_layout(page, "models")
        assert Run(run).summarize()["best_model"] == 1
        page.get_by_text("Unpin", exact=True).click()
        expect_result(page, "Unpinned model 1")
    edited_episodes = dagger_ros.list_episodes(run)
    assert [episode.episode for episode in edited_episodes if episode.success] == [number]
    assert not any(episode.hidden_labels for episode in edited_episodes)


def test_server_requires_its_token_and_origin_and_has_one_driver(stored_run):
    async def receive_field(socket, name):
        async for message in socket:
            contents = message.json()
            if value := contents.get(name) or contents.get("changes", {}).get(name):
                return value
        raise AssertionError(f"the socket closed without {name}")

    async def check_server(session, origin, token):
        for sent_origin, sent_token in ((origin, "x"), ("http://a.invalid", token), (None, token)):
            with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                await session.ws_connect(f"/socket?token={sent_token}", origin=sent_origin)
        authorization = {"Authorization": f"Bearer {token}"}
        for path, headers, expected_status in (
            ("/api/models", {}, 403),
            ("/api/models", authorization | {"Origin": "http://a.invalid"}, 403),
            ("/api/models", authorization, 200),
            ("/api/episode-pages/0?filter=x", authorization, 409),
            ("/api/episodes/0/steps/6/image?name=x", authorization, 409),
            ("/api/episodes/0/steps/0/image?name=x", authorization, 409),
            ("/api/episodes/0/steps/0/scan", authorization, 409),
        ):
            assert (await session.get(path, headers=headers)).status == expected_status, path
        driver = await session.ws_connect(f"/socket?token={token}", origin=origin)
        await driver.send_str("not JSON")
        await driver.send_json({"kind": "acquire"})
        while await receive_field(driver, "control_owner") != "self":
            pass
        viewer = await session.ws_connect(f"/socket?token={token}", origin=origin)
        await viewer.send_json({"kind": "acquire"})
        for socket, request, expected in (
            (viewer, {"kind": "edit", "name": "discard", "target": 0}, "another page has"),
            (driver, {"kind": "edit", "name": "discard"}, "needs an episode"),
            (driver, {"kind": "edit", "name": "erase", "target": 0}, "expected one of"),
            (driver, {"kind": "command", "name": "arm"}, "no robot is connected"),
        ):
            await socket.send_json(request)
            assert expected in (await receive_field(socket, "refusal"))["message"]

    async def run_checks(origin, token):
        async with asyncio.timeout(60), aiohttp.ClientSession(origin) as session:
            await check_server(session, origin, token)

    files = read_directory(stored_run)
    with closing(create_review_server(stored_run)) as server:
        asyncio.run(run_checks(*server.url.split("/#")))
    assert read_directory(stored_run) == files


def test_live_run_is_followed_and_each_edit_is_reversible(tmp_path):
    run = tmp_path / "run"
    with open_dataset_writer(run, CONFIG, SPEC) as dataset, closing(StoredRun(run)) as stored:
        assert dataset.synced_progress == Progress()
        assert stored.list_episodes("all", 7)["count"] == 0
        append_episode(dataset, 0, "eeh", ending="truncated")
        append_episode(dataset, 1, "h", ending="cut", hides=(0, 2))  # An undo between episodes.
        append_episode(dataset, 2, "peepep")
        stored.refresh()
        assert list(stored.table.episodes.values()) == dagger_ros.list_episodes(run)
        assert stored.table.hidden_label_count == 2
        assert "2 labels are used again" in stored.edit_episode("restore", 0, 1000)

        first, second = stored.describe_episode(2)["takeovers"]
        assert [(item["start"], item["end"]) for item in (first, second)] == [(1, 3), (4, 5)]
        assert "1 label is hidden" in stored.edit_episode("discard", 2, int(second["stamp"]))
        for arguments, expected in (
            (("restore", 2), "not discarded"),
            (("restore", 2, int(first["stamp"])), "not hidden"),
            (("success", 2, int(first["stamp"])), "whole episode"),
            (("discard", 2, 5), "no stored takeover"),
            (("discard", 1), "no episode 1"),
        ):
            with pytest.raises(DaggerError, match=expected):
                stored.edit_episode(*arguments)
        append_episode(dataset, 2, "p", ending="truncated")
        dagger_ros.edit_episodes(run, success=2)
        stored.refresh()
        assert list(stored.table.episodes.values()) == dagger_ros.list_episodes(run)
        assert stored.describe_episode(2)["hidden"] == [{"start": 4, "end": 5, "value": True}]


@given(st.lists(st.integers(0, STEP_COUNT), min_size=2, max_size=2, unique=True).map(sorted))
def test_range_equals_the_slice_of_the_whole_dataset(stored_run, bounds):
    reader = Run(stored_run).create_reader()
    rows = reader.read().to_pylist()
    range_rows = [row for _, table in reader.read_range(*bounds) for row in table.to_pylist()]
    assert range_rows == rows[slice(*bounds)]


@pytest.mark.parametrize("name", ["arm", "camera", "discrete"])
def test_format1_run_is_played_without_being_changed(name):
    files = read_directory(FORMAT1_RUNS / name)
    with closing(StoredRun(FORMAT1_RUNS / name)) as stored:
        number = stored.list_episodes("all", 0)["episodes"][0]["episode"]
        episode = stored.describe_episode(number)
        assert len(episode["action"][0]) == episode["summary"]["steps"]
        assert bool(episode["cameras"]) == (name == "camera")
        for camera in episode["cameras"]:
            assert stored.read_jpeg(number, 0, camera).startswith(b"\xff\xd8")
        assert stored.list_models()["models"]
    assert read_directory(FORMAT1_RUNS / name) == files


def test_damaged_run_is_reported_on_the_page(tmp_path):
    run = create_run(tmp_path / "run")
    (run / "dataset" / "000001.arrows").write_bytes(b"")
    with closing(StoredRun(run)) as stored:
        stored.refresh()
        assert "recover" in stored.error


def test_review_needs_a_run_and_neither_ros_nor_torch(tmp_path):
    assert_clear_error(invoke_cli("review", tmp_path), str(tmp_path))
    code = "import sys, dagger_ros.console.review_server; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"rclpy", "torch", "pybullet"}.intersection(modules)
