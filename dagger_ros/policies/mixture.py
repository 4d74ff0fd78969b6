"""A mixture of action chunks, for an expert that takes different actions in the same state."""

import torch
from torch import Tensor

# The standardised error at which a mode's likelihood falls by a factor of e.
MODE_WIDTH = 0.1


def split_outputs(outputs: Tensor, mode_count: int) -> tuple[Tensor, Tensor]:
    """Return the chunks, (..., modes, values), and their log probabilities, (..., modes)."""
    chunks = outputs[..., :-mode_count].unflatten(-1, (mode_count, -1))
    return chunks, outputs[..., -mode_count:].log_softmax(dim=-1)


def select_mode(outputs: Tensor, mode_count: int, scale: Tensor) -> Tensor:
    """Return each member's chunk for the mode that is most likely under the whole ensemble.

    The members' spread then measures uncertainty within that mode, not the choice between modes.

    Args:
        outputs: (members, batch, outputs).
        scale: The scale of each output, (outputs,).
    """
    chunks, log_probabilities = split_outputs(outputs, mode_count)
    scaled_chunks, _ = split_outputs(outputs / scale, mode_count)
    candidates = scaled_chunks.transpose(0, 1).flatten(1, 2)  # (batch, members * modes, values)
    distances = (scaled_chunks[..., None, :] - candidates[:, None]).abs().mean(dim=-1)
    # (members, batch, modes, candidates): each candidate's log likelihood under each mode.
    log_likelihoods = log_probabilities[..., None] - distances / MODE_WIDTH
    best_candidate = log_likelihoods.exp().sum(dim=(0, 2)).argmax(dim=-1)
    indices = torch.arange(log_likelihoods.shape[-1], device=outputs.device)
    candidate_mask = indices == best_candidate[:, None, None]
    nearest_mode = (log_likelihoods * candidate_mask).sum(dim=-1).argmax(dim=-1)
    mode_mask = indices[:mode_count] == nearest_mode[..., None]
    return (chunks * mode_mask[..., None]).sum(dim=2)
