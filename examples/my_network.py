"""A network of your own: `dagger-ros train drive learner.module=examples.my_network:Recurrent`."""

import torch


class Recurrent(torch.nn.Module):
    """Reads the window of observations with a GRU, and each camera with one convolution."""

    def __init__(
        self, observations: tuple[int, int], images: dict[str, tuple[int, ...]], outputs: int
    ) -> None:
        super().__init__()
        # One encoder for each camera. The attribute's name is a key in stored checkpoints.
        self.eyes = torch.nn.ModuleList(
            torch.nn.Conv2d(channels, 8, 8, stride=8) for _, channels, _, _ in images.values()
        )
        feature_count = sum(
            8 * (height // 8) * (width // 8) for _, _, height, width in images.values()
        )
        self.cell = torch.nn.GRUCell(observations[1] + feature_count, 64)
        self.head = torch.nn.Linear(64, outputs)

    def forward(self, observations: torch.Tensor, images: dict[str, torch.Tensor]) -> torch.Tensor:
        """Map (batch, history, size), and each camera's (batch, history, C, H, W), to outputs."""
        hidden_state = None
        for step in range(observations.shape[1]):
            pairs = zip(self.eyes, images.values(), strict=True)
            features = [encoder(frames[:, step]).relu().flatten(1) for encoder, frames in pairs]
            hidden_state = self.cell(
                torch.cat([observations[:, step], *features], dim=1), hidden_state
            )
        return self.head(hidden_state)
