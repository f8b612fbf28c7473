def demo() -> None:
    """Show the webhook sizing recorded pods."""
