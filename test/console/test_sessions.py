"""What an operator does from start to end, in a real browser against a real graph."""

import json
import re
import signal
from itertools import dropwhile

import pytest
from console_pages import (
    check_layout,
    expect_result,
    expect_text,
    find_console_url,
    hold_keys,
    open_pages,
    read_colour,
    set_gamepad,
    take_controls,
)
from playwright.sync_api import expect
from stored_runs import create_opposed_models

import dagger_ros
from dagger_ros.data.comparisons.results import list_comparisons
from dagger_ros.data.run import Run
from deployed_base import STANDIN_DIRECTORY, get_standin_command
from support import CLI, count_stored_steps, read_step_rows, wait_until, write_toy_config

pytestmark = [pytest.mark.real_time, pytest.mark.requires_program("chromium")]

SESSION_SETTINGS = {
    "env": "console_envs:RenderedReach",
    "expert": {"joystick": {"timeout": 5}},
    "method": "hg-dagger",
    "labels": 10_000,
    "round_labels": 5,
    "round_growth": 0,
    "reply_timeout": 5,
    "timeout": 30,
}
LEFT_BUMPER = 4
# The page itself clicks, so that the click follows the episode's start however slow the test is.
LATE_DISCARD_SCRIPT = """() => {
  const clock = document.querySelector("#clock-text");
  new MutationObserver((_, observer) => {
    if (!/^Episode [2-9]:/.test(clock.textContent)) return;
    observer.disconnect();
    document.querySelector("[data-command=discard]").click();
  }).observe(clock, {childList: true});
}"""


def read_last_step(run):
    return read_step_rows(run)[-1] if count_stored_steps(run) else {"labels": 0, "label": None}


def wait_for_labels(run, expected_label, count=6):
    minimum_count = read_last_step(run)["labels"] + count
    wait_until(
        lambda: (
            (step := read_last_step(run))["labels"] >= minimum_count
            and step["label"] == expected_label
        )
    )


def stop_graph(job):
    job.signal_process_group(signal.SIGINT)
    job.wait(30)
    assert "Traceback" not in job.stderr


def test_operator_teaches_corrects_mistakes_and_resumes(tmp_path, start_job):
    run = tmp_path / "run"
    command = [*CLI, "launch", write_toy_config(tmp_path, **SESSION_SETTINGS), "--run", run]
    job = start_job(*command)
    with open_pages() as open_page:
        page = open_page(find_console_url(job))
        expect_text(page, "#goal", "Reach the <b>goal</b>")
        expect_text(page, "#actions", "W north")
        assert read_colour(page, "[data-view=scene]")
        assert not count_stored_steps(run)
        page.keyboard.press("Digit1")
        expect_result(page, "Take the controls first")

        take_controls(page)
        watching_page = open_page(page.url)
        expect_text(watching_page, "#banner", "You are watching.")
        expect(watching_page.locator("#seat")).to_be_disabled()
        watching_page.close()
        with hold_keys(page, "Space", "KeyA"):
            wait_for_labels(run, [0, 1])
        expect_text(page, "#driver", "The robot needs you")
        expect_text(page, "#clock-text", "paused")
        page.keyboard.press("Digit1")
        expect_result(page, "Ended episode 0 as a success")

        expect_text(page, "#driver", "The policy drives")
        set_gamepad(page, axes=(-0.5, -0.25, 0, 0), pressed=[LEFT_BUMPER])
        wait_for_labels(run, [0.25, 0.5])
        set_gamepad(page)
        expect_text(page, "#driver", "The policy drives")
        page.keyboard.press("Digit4")
        result = expect_result(page, "Undid a takeover in episode 1")
        hidden_count = wait_until(lambda: dagger_ros.list_episodes(run)[1].hidden_labels)
        assert f"{hidden_count} labels are hidden" in result.inner_text()
        expect_text(page, "#labels", f"{hidden_count} hidden")
        result.get_by_text("Restore").click()
        expect_result(page, f"Restored a takeover in episode 1: {hidden_count} labels")

        page.evaluate(LATE_DISCARD_SCRIPT)
        page.keyboard.press("Digit2")
        result = expect_result(page, "Discarded episode 1:")
        expect(page.locator("[title='Episode 1: discarded']")).to_be_visible()
        assert [item.episode for item in dagger_ros.list_episodes(run) if item.discarded] == [1]
        check_layout(page, "session")
        result.get_by_text("Restore").click()
        expect_result(page, "Restored episode 1")

        page.evaluate("window.dispatchEvent(new Event('blur'))")
        expect_text(page, "#banner", "joystick is silent")
        take_controls(page)
        page.keyboard.down("Space")
        page.keyboard.down("KeyW")
        wait_for_labels(run, [1, 0], count=1)
        page.context.set_offline(True)
        page.evaluate("lastSocket.close()")
        expect_text(page, "#driver", "Not connected")
        wait_until(lambda: read_last_step(run)["driver"] == "hold")
        page.context.set_offline(False)
        expect_text(page, "#driver", "Stopped")
        expect_text(page, "#seat", "Take the controls")
        stop_graph(job)
        assert re.search("e+h+$", "".join(row["driver"][0] for row in read_step_rows(run)))

        episodes = dagger_ros.list_episodes(run)
        assert [episode.success for episode in episodes[:2]] == [True, False]
        assert [episode.takeovers for episode in episodes[:2]] == [1, 1]
        assert not any(episode.discarded or episode.hidden_labels for episode in episodes)
        page.goto(find_console_url(start_job(*command)))
        expect_text(page, "#labels", f"{Run(run).summarize()['labels']} of 10000")
        expect(page.locator("#model")).to_have_text(re.compile(r"^\d"))
        expect(page.locator("#chart > [title]")).to_have_count(len(episodes))
        expect_text(page, "#health", "all 6 running")


def test_operator_rolls_back_and_compares_models_blindly(tmp_path, start_job):
    run = tmp_path / "run"
    config = write_toy_config(tmp_path, **SESSION_SETTINGS)
    create_opposed_models(config, run)
    step_count = count_stored_steps(run)
    job = start_job(*CLI, "launch", config, "--run", run)
    with open_pages() as open_page:
        page = open_page("about:blank")
        messages = []
        page.on(
            "websocket",
            lambda socket: socket.on("framereceived", lambda data: messages.append(data)),
        )
        page.goto(find_console_url(job))
        expect_text(page, "#rollback", "model 2")
        page.dblclick("#rollback")
        expect_result(page, "Rolled back from model 2 to model 1")
        expect_text(page, "#model", "1")
        assert [row.rolled_back for row in Run(run).read_rounds()] == [False, True]
        page.click("[data-tab=models]")
        page.locator("[data-model='2']").get_by_text("Restore").click()
        expect_result(page, "Restored model 2")

        for model in (1, 2):
            page.check(f"[data-model='{model}'] input")
        page.fill("#compare-episodes", "10")
        page.click("#compare")
        expect_text(page, "#comparison", "0 of at most 10 episodes")
        expect(page.locator("[data-tab=review]")).to_be_hidden()
        take_controls(page)
        expect_text(page, "#banner", "comparison is ready")
        # Arming is refused until the first model has loaded.
        wait_until(
            lambda: page.keyboard.press("Enter") or "policy drives" in page.inner_text("#driver"),
            poll_interval=0.3,
        )
        check_layout(page, "comparison")
        page.keyboard.press("Digit1")
        expect_text(page, "#comparison", "1 of at most 10 episodes")
        expect_text(page, "[data-command=success]", "this episode (1)")
        with hold_keys(page, "Space"):
            expect_text(page, "#driver", "The operator drives")
        page.keyboard.press("Digit1")
        expect_result(page, "a takeover counts as a failure")
        expect_text(page, "#comparison", "2 of at most 10 episodes")
        token = page.url.partition("#")[2]
        response = page.request.get(
            page.url.replace(f"#{token}", "api/models"),
            headers={"Authorization": f"Bearer {token}"},
        )
        assert "hidden during a blind comparison" in response.text()
        texts = [message for message in messages if isinstance(message, str)]
        blind_texts = dropwhile(lambda text: '"is_running":true' not in text, texts)
        changes = [json.loads(text).get("changes", {}) for text in blind_texts]
        fields = {name for change in changes for name in change if change[name] is not None}
        assert "driver" in fields
        assert not fields & {"model", "uncertainty", "policy_action", "training", "episodes"}

        page.get_by_text("End it and show the result").click()
        expect(page.locator("#comparison .verdict")).to_contain_text(
            "not decided", ignore_case=True
        )
        check_layout(page, "comparison-result")
        stop_graph(job)
    (comparison,) = list_comparisons(run)
    assert sorted(score.success.successes for score in comparison.scores) == [0, 1]
    assert count_stored_steps(run) == step_count


def test_operator_sees_drives_and_reviews_a_stand_in_robot(tmp_path, start_job):
    run = tmp_path / "run"
    start_job(*get_standin_command("sensing_arm"))
    camera = {"width": 64, "height": 48, "max_age": 5}
    sensors = {
        "front": {"topic": "/front", "type": "sensor_msgs/msg/Image", **camera},
        "wrist": {"topic": "/wrist", "type": "sensor_msgs/msg/CompressedImage", **camera},
        "scan": {"topic": "/scan", "type": "sensor_msgs/msg/LaserScan", "rays": 6, "max_age": 5},
    }
    settings = ["expert=joystick", "expert.joystick.timeout=5", "reply_timeout=5", "rate=10"]
    settings += ["round_labels=400", "task=touch the <i>goal</i>"]
    settings += [f"robot.observations.{name}.max_age=5" for name in ("joints", "goal")]
    settings += [f"robot.observations.{name}={json.dumps(item)}" for name, item in sensors.items()]
    job = start_job(*CLI, "launch", STANDIN_DIRECTORY / "arm.yaml", *settings, "--run", run)
    with open_pages() as open_page:
        page = open_page(find_console_url(job))
        expect_text(page, "#goal", "touch the <i>goal</i>")
        for name, expected in {"front": (200, 60, 40), "wrist": (40, 90, 200)}.items():
            colour = read_colour(page, f"[data-view='camera:{name}']")
            assert colour == pytest.approx(expected, abs=6)
        expect(page.locator("[data-view='scan:scan']:not(.empty)")).to_be_visible()
        expect(page.locator("#joints > div")).to_have_text(
            [re.compile(r"pan-1\.51\.5"), re.compile(r"lift-1\.51\.50\.[67]"), "finger00.040.04"]
        )
        expect_text(page, "#banner", "Not armed yet")
        take_controls(page)

        def drive_until_labelled():
            page.keyboard.press("Enter")  # Again and again, since a stall disarms the robot.
            return read_last_step(run)["labels"] >= 5

        with hold_keys(page, "Space", "KeyW"):
            wait_until(drive_until_labelled, poll_interval=0.3)
        page.keyboard.press("Digit2")
        expect_result(page, "Ended episode 0 as a failure")
        expect_text(page, "#ending", "Episode 0 failure")
        page.keyboard.press("Digit1")
        expect_result(page, "Marked episode 0 as a success")
        check_layout(page, "robot")
        page.keyboard.press("Digit3")
        expect_result(page, "Discarded episode 0")
        expect(page.locator("#chart i.discarded")).to_have_count(1)

        page.click("[data-tab=review]")
        page.click("[data-episode='0']")
        assert read_colour(page, "#stored-views > :nth-child(2)") == pytest.approx(
            (40, 90, 200), abs=8
        )
        expect(page.locator("#stored-views > :not(.empty)")).to_have_count(3)
        check_layout(page, "robot-review")
        page.keyboard.press("Escape")
        expect_text(page, "#banner", "Stopped on request")
        stop_graph(job)
    (episode,) = dagger_ros.list_episodes(run)
    assert (episode.success, episode.discarded) == (True, True)
    assert Run(run).summarize()["episodes"] == 1


def test_one_operator_serves_a_fleet(tmp_path, start_job):
    run = tmp_path / "run"
    settings = SESSION_SETTINGS | {"fleet": ["a", "b"], "round_labels": 1000}
    job = start_job(*CLI, "launch", write_toy_config(tmp_path, **settings), "--run", run)
    with open_pages() as open_page:
        page = open_page(find_console_url(job))
        take_controls(page)
        expect(page.locator("#robots button")).to_have_text(["aneeds you", "bneeds you"])
        expect_text(page, "#health", "all 9 running")

        def select_robot(name):
            page.click(f"#robots [data-robot={name}]")
            expect_text(page, "#driver", f"{name}: Ready for a demonstration")
            return read_colour(page, f".view[data-robot={name}]")

        def demonstrate(key, expected_label):
            def drive_until_labelled():  # A press before the selection arrives does not count.
                page.keyboard.up("Space")
                page.wait_for_timeout(200)
                page.keyboard.down("Space")
                page.wait_for_timeout(500)
                return "The operator drives" in page.inner_text("#driver")

            wait_until(drive_until_labelled)
            with hold_keys(page, key):
                wait_for_labels(run, expected_label, count=2)

        first_colour = select_robot("a")
        assert select_robot("b") != first_colour
        demonstrate("KeyW", [1, 0])
        page.click("#robots [data-robot=a]")
        expect_result(page, "Let go of this robot first")
        page.keyboard.up("Space")
        expect_text(page, "#driver", "b: The robot needs you")

        # Its image has not changed, and its first episode is the run's second.
        assert select_robot("a") == first_colour
        demonstrate("KeyA", [0, 1])
        page.keyboard.up("Space")
        expect_text(page, "#driver", "a: The robot needs you")
        page.keyboard.press("Digit3")
        expect_result(page, "a: Discarded episode 1")
        check_layout(page, "fleet")
        stop_graph(job)
    episodes = dagger_ros.list_episodes(run)
    assert [(episode.robot, episode.discarded) for episode in episodes] == [
        ("b", False),
        ("a", True),
    ]
