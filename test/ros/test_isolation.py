import os

import pytest

from dagger_ros.core.errors import DaggerError
from dagger_ros.ros import isolation

NETWORK_SETTINGS = {
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
    "ROS_STATIC_PEERS": "robot.invalid",
    "ROS_DISCOVERY_SERVER": "server.invalid",
}


def test_restrict_to_loopback_overrides_network_settings(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(NETWORK_SETTINGS))
    isolation.restrict_to_loopback()
    expected = dict.fromkeys(NETWORK_SETTINGS) | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    assert {key: os.environ.get(key) for key in NETWORK_SETTINGS} == expected


def test_allow_network_variable_keeps_network_settings(monkeypatch):
    monkeypatch.setattr(os, "environ", NETWORK_SETTINGS | {isolation.ALLOW_NETWORK_VARIABLE: "1"})
    isolation.restrict_to_loopback()
    assert NETWORK_SETTINGS.items() <= os.environ.items()


def test_claim_domain_skips_occupied_domain_ids(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "97")
    first_domain, first_lock = isolation.claim_domain(["/test/robot"])
    with first_lock, isolation.lock_domain_name(98, "/test/robot"):
        second_domain, second_lock = isolation.claim_domain(["/test/robot"])
        second_lock.close()
    assert (first_domain, second_domain) == (97, 99)


def test_invalid_domain_id_is_reported(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "lab")
    with pytest.raises(DaggerError, match="ROS_DOMAIN_ID is 'lab'"):
        isolation.claim_domain([])
