import numpy as np
import pytest
import torch

from dagger_ros.policies.torch_policy import TorchPolicy
from support import create_network


@pytest.fixture
def three_threads():
    previous_count = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(previous_count)


@pytest.mark.usefixtures("three_threads")
def test_policy_call_uses_one_thread_and_restores_the_thread_count():
    network = create_network()
    thread_counts = []
    predict_normalised = network.predict_normalised

    def record_thread_count(*arguments):
        thread_counts.append(torch.get_num_threads())
        return predict_normalised(*arguments)

    network.predict_normalised = record_thread_count
    TorchPolicy(network, 1)(np.zeros(3))
    assert thread_counts == [1]
    assert torch.get_num_threads() == 3
