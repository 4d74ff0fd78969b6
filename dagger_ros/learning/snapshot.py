"""The saved state of an unfinished training round, from which that round resumes."""

from pathlib import Path

from safetensors import SafetensorError

from dagger_ros.core.errors import DaggerError
from dagger_ros.data import durable
from dagger_ros.learning.schedule import Schedule
from dagger_ros.policies import checkpoint
from dagger_ros.policies.trainable import TrainablePolicy

FILE_NAME = "unfinished-round.safetensors"


class Snapshot:
    """Saves and restores the weights and the schedule. The optimiser's momentum restarts at zero.

    Args:
        network: The network, before the round's first update.
        round_key: Identifies the round's data and settings. A file that was saved under another
            key, or from other initial weights, is ignored.
    """

    def __init__(
        self, directory: Path, network: TrainablePolicy, round_key: str, file_name: str = FILE_NAME
    ) -> None:
        self._path = directory / file_name
        self._network = network
        self._key = checkpoint.compute_checksum(
            {"round": round_key}, checkpoint.copy_state(network)
        )

    def save(self, update: int, schedule: Schedule) -> None:
        """Replace the file with the state after `update` updates."""
        header = {"key": self._key, "update": update, "schedule": schedule.model_dump()}
        durable.replace_file(self._path, checkpoint.encode_state(self._network, header))

    def restore(self, schedule: Schedule) -> tuple[int, Schedule]:
        """Load the saved weights, and return the number of completed updates and the schedule.

        Without a valid file for this round, the result is 0 and `schedule`.
        """
        try:
            header, state = checkpoint.read_state(self._path, self._path.name)
        except DaggerError, OSError, SafetensorError, ValueError, LookupError, TypeError:
            return 0, schedule
        if header.get("key") != self._key:
            return 0, schedule
        self._network.load_state_dict(state)
        return header["update"], Schedule.model_validate(header["schedule"])

    def remove(self) -> None:
        """Delete the file, if it exists."""
        self._path.unlink(missing_ok=True)
