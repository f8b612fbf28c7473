"""Renders reports as tables for a terminal."""
