"""Wires `serve` and `demo`: servers, background tasks and shutdown."""
