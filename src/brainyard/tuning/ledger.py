"""The earlier name of `TuningState`."""

from brainyard.tuning.state import TuningState

Ledger = TuningState
