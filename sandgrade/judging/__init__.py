"""From evidence to verdicts, grades and the gate, as pure functions."""
