"""The reports: each a typed function of a `Source`, which a command only prints."""
