"""Annotations and SizingPolicies, read into checked settings. docs/settings.md is the reference."""
