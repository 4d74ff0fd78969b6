import pytest

from dagger_ros.config import loader
from dagger_ros.config.training_choices import get_inherited_choices


def load_operator_config(**settings):
    return loader.load_config("drive", {"expert": "joystick"} | settings)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ("sirius", "sirius", 0)),
        ({"ask_share": 0}, ("sirius", "sirius", 0)),
        ({"ask_share": 0.02}, ("guided", "iwr", 0.02)),
        ({"weights": "labels"}, ("guided", "labels", 0.005)),
        ({"method": "guided"}, ("guided", "iwr", 0.005)),
    ],
)
def test_default_method_accepts_the_stated_settings(settings, expected):
    config = load_operator_config(**settings)
    assert (config.method, config.weights, config.ask_share) == expected


@pytest.mark.parametrize("settings", [{}, {"ask_share": 0}, {"reaction": 0.4}])
def test_resumed_run_keeps_its_method_and_the_stated_settings(settings):
    stored = load_operator_config(method="guided", **settings)
    config = load_operator_config(**settings)
    choices = get_inherited_choices(config, stored)
    # The graph loads the config again, and the in-process loop overrides the loaded one.
    assert load_operator_config(**settings | choices).model_dump() == stored.model_dump()
    assert loader.apply_overrides(config.model_dump(), choices).model_dump() == stored.model_dump()


@pytest.mark.parametrize(
    ("stored_method", "settings"), [("guided", {"method": "sirius"}), ("bc", {}), ("sirius", {})]
)
def test_stated_method_or_run_of_demonstrations_inherits_nothing(stored_method, settings):
    stored = load_operator_config(method=stored_method)
    assert get_inherited_choices(load_operator_config(**settings), stored) == {}
