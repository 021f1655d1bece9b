"""A bidirectional LSTM pass that never reads padding."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


def run_bilstm(lstm: nn.LSTM, states: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return the output at every position, and the two directions' final states concatenated."""
    packed = pack_padded_sequence(states, mask.sum(1).cpu(), batch_first=True, enforce_sorted=False)
    outputs, (final, _) = lstm(packed)
    return pad_packed_sequence(outputs, batch_first=True)[0], torch.cat(list(final), 1)
