def serve() -> None:
    """Run the webhook."""
