import random

import pytest
from builtin_interfaces.msg import Time
from hypothesis import given
from hypothesis import strategies as st
from sensor_msgs.msg import Image, Imu, JointState
from std_msgs.msg import Header

from dagger_ros.config.observation import ObservationConfig
from dagger_ros.control.delay import GAP_SETTLE_SECONDS, STEP_SETTLE_SECONDS, DelayEstimator, Origin
from dagger_ros.ros.cameras import CameraSensor
from dagger_ros.ros.sensors import Sensor

EPOCH = 1.8e9
PERIOD = 0.1


def create_header(stamp):
    sec, nanosec = divmod(round(stamp * 1e9), 10**9)
    return Header(stamp=Time(sec=sec, nanosec=nanosec))


def generate_times(duration):
    return [index * PERIOD for index in range(round(duration / PERIOD))]


def estimate_delays(times, get_stamp, get_origin=lambda now: Origin()):
    estimator, message, delays = DelayEstimator(), JointState(), []
    for now in times:
        message.header = create_header(get_stamp(now))
        delays.append(estimator.estimate_delay(message, now, get_origin(now)))
    return delays


@given(st.floats(-1e8, 1e8), st.floats(-9e-4, 9e-4), st.integers(0, 100))
def test_clock_offset_and_drift_add_nothing_to_jitter(offset, drift, seed):
    generator = random.Random(seed)
    delays = estimate_delays(
        range(300), lambda now: EPOCH + offset + now * (1 + drift) - generator.uniform(0, 0.01)
    )
    assert max(delays) <= 0.0101


@pytest.mark.parametrize("stamp", [0, 5])
def test_zero_or_constant_stamp_has_no_delay(stamp):
    assert not any(estimate_delays(generate_times(5), lambda now: stamp))


def test_stamp_that_freezes_is_delayed():
    delays = estimate_delays(generate_times(4.1), lambda now: EPOCH + min(now, 1))
    assert delays[-1] == pytest.approx(3, abs=0.01)


def test_gradual_growth_persists_and_is_not_taken_for_a_clock_step():
    delays = estimate_delays(generate_times(120), lambda now: EPOCH + now - min(now / 2, 3))
    assert delays[60] == pytest.approx(3, abs=0.01)
    assert delays[-1] > 2.8


@pytest.mark.parametrize("step", [3, 3600])
def test_backward_clock_step_counts_as_delay_until_it_settles(step):
    times = generate_times(STEP_SETTLE_SECONDS + 2)
    delays = estimate_delays(times, lambda now: EPOCH + now - step * (now > 1))
    assert delays[50] == pytest.approx(step, abs=0.01)
    assert delays[-1] == pytest.approx(0, abs=0.001)


def test_forward_clock_step_has_no_delay():
    assert max(estimate_delays(generate_times(3), lambda now: EPOCH + now + 50 * (now > 1))) < 1e-3


def test_clock_step_during_a_gap_settles():
    times = [now for now in generate_times(GAP_SETTLE_SECONDS + 11) if not 1 < now < 10]
    delays = estimate_delays(times, lambda now: EPOCH + now - 3 * (now > 5))
    assert delays[-20] > 2.9
    assert delays[-1] == pytest.approx(0, abs=0.001)


@pytest.mark.parametrize("speed", [0, 0.3, 4])
@pytest.mark.parametrize("stamps_are_simulated", [True, False])
def test_simulation_speed_is_not_delay(speed, stamps_are_simulated):
    def get_origin(now):  # /clock advances in coarse steps.
        return Origin(simulation_time=1 + int(speed * now), system_time=EPOCH + now)

    def get_stamp(now):
        return 1 + speed * now if stamps_are_simulated else EPOCH + now

    assert max(estimate_delays(generate_times(10), get_stamp, get_origin)) < 1e-3


def test_delay_grows_in_simulation_time():
    def get_origin(now):
        return Origin(simulation_time=1 + now / 2, system_time=EPOCH + now)

    delays = estimate_delays(generate_times(8.1), lambda now: 1 + now / 4, get_origin)
    assert delays[-1] == pytest.approx(2, abs=0.01)


def test_time_in_the_local_queue_is_not_delay():
    origins = {0: Origin(), 1.5: Origin(queue_time=0.5)}
    assert estimate_delays(origins, lambda now: EPOCH + min(now, 1), origins.get) == [0, 0]


@pytest.mark.parametrize("has_gids", [True, False])
def test_publishers_with_different_clocks_are_tracked_separately(has_gids):
    config = ObservationConfig(topic="/t", type="sensor_msgs/msg/JointState", joints=["a", "b"])
    sensor = Sensor("joints", config)

    def receive(joint, stamp, now):
        message = JointState(header=create_header(stamp), name=[joint], position=[now])
        sensor.receive(message, now, Origin(joint if has_gids else None))

    for now in generate_times(3):
        receive("a", EPOCH + now, now)
        receive("b", 100 + now, now)
        assert sensor.received_at == pytest.approx(now, abs=1e-3)
    for now in generate_times(5)[30:]:
        receive("b", 101.5 + now / 2, now)
        receive("a", EPOCH + now, now)
    assert "delay between stamp and arrival on /t" in sensor.get_fault(now)


@pytest.mark.parametrize("is_camera", [False, True])
def test_delay_counts_as_sensor_age_and_recovers(is_camera):
    if is_camera:
        config = ObservationConfig(topic="/t", type="sensor_msgs/msg/Image", width=8, height=8)
        sensor = CameraSensor("s", config, 8)
        message = Image(width=8, height=8, step=8, encoding="mono8", data=[0] * 64)
    else:
        sensor = Sensor("s", ObservationConfig(topic="/t", type="sensor_msgs/msg/Imu"))
        message = Imu()
    for now in generate_times(6.1):
        message.header = create_header(500 + now / 2)
        sensor.receive(message, now)
    assert 6 - sensor.received_at == pytest.approx(3, abs=0.01)
    assert "s is stale: the delay between stamp and arrival on /t" in sensor.get_fault(6)
    message.header = create_header(506.1)
    sensor.receive(message, 6.1)
    assert sensor.get_fault(6.1) == ""
