import re
import subprocess
import sys

import pytest
import typer

from dagger_ros import cli
from dagger_ros.config import loader
from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.data import columns
from dagger_ros.ros import service_names, topics
from support import ROOT, SPEC

DOCS = ROOT / "docs"
PACKAGE = ROOT / "dagger_ros"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]


def run_python(*arguments, **options):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def read_first_example(page_name, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page_name).read_text(), re.S)[1]


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def find_link_targets(page):
    return re.findall(r"\]\(([^)\s]+)\)", read_prose(page))


def find_anchors(page):
    """Return the anchor that GitHub generates for each heading."""
    headings = re.findall(r"^#+ (.+)$", read_prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_broken_links(page):
    broken_targets = []
    for target in find_link_targets(page):
        if "://" in target:
            continue
        relative_path, _, anchor = target.partition("#")
        path = page.parent / relative_path if relative_path else page
        if not path.exists() or (anchor and anchor not in find_anchors(path)):
            broken_targets.append(target)
    return broken_targets


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_to_existing_files_and_anchors(page):
    assert find_broken_links(page) == []


def test_find_broken_links_reports_missing_files_and_anchors(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `key`, named\n```sh\n# comment\n```\n"
        "[valid](#a-key-named) [valid](page.md#a-key-named) [file](absent.md) [anchor](#comment)\n"
    )
    assert find_broken_links(page) == ["absent.md", "#comment"]


def test_readme_links_to_every_page():
    expected_targets = {f"docs/{page.name}" for page in DOCS.glob("*.md")}
    assert expected_targets <= set(find_link_targets(ROOT / "README.md"))


def test_settings_page_matches_the_schema():
    assert run_python(DOCS / "make_settings.py") == (DOCS / "settings.md").read_text()


def test_documented_commands_match_the_cli():
    documented = re.findall(
        r"^\| `dagger-ros ([\w-]+)", (DOCS / "configuration.md").read_text(), re.M
    )
    assert set(documented) == set(typer.main.get_command(cli.app).commands)


def test_every_column_and_metric_is_documented():
    page_text = (DOCS / "run-folder.md").read_text()
    for name in (*columns.create_schema(SPEC).names, "pixels", *RoundMetrics.model_fields):
        assert f"`{name}`" in page_text


def test_every_topic_and_service_is_documented():
    page_text = (DOCS / "graph.md").read_text()
    topic_names = [topic.name for topic in vars(topics).values() if isinstance(topic, topics.Topic)]
    for name in (*topic_names, *service_names.SERVICES):
        assert f"`{name}`" in page_text


def test_architecture_page_names_every_package_and_only_existing_code():
    page_text = (DOCS / "architecture.md").read_text()
    for path in PACKAGE.glob("*/__init__.py"):
        assert f"`{path.parent.name}`" in page_text
    for relative_path in re.findall(r"`([\w/]+\.py)`", page_text):
        assert (PACKAGE / relative_path).exists()
    source = "\n".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    documented_names = set(re.findall(r"`([A-Za-z]\w*)[`.(]", page_text))
    assert documented_names - set(re.findall(r"\w+", source)) == set()


def test_robot_example_has_the_command_type_of_the_template(tmp_path):
    config_path = tmp_path / "my_base.yaml"
    config_path.write_text(read_first_example("robots.md", "yaml"))
    example = loader.load_config(config_path, {}).robot.actions["base"]
    template = loader.load_config("turtlebot", {}).robot.actions["base"]
    assert (example.type, example.fields) == (template.type, template.fields)


def test_theory_example_gap_is_within_its_bound():
    output = run_python("-c", read_first_example("theory.md", "python"))
    gap, bound = map(float, output.split("<="))
    assert 0 < gap < bound


def test_python_example_learns_cartpole(tmp_path):
    output = run_python("-c", read_first_example("your-environment.md", "python"), cwd=tmp_path)
    assert float(output.split()[-1]) > 475
