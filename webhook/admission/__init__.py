"""Answers the API server: `/mutate` for pods, `/check` for workloads and policies."""
