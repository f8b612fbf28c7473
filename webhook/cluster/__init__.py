"""The API server and files that stand in for it.

Import the modules one by one: `connection` loads aiohttp, which an offline command should not wait for.
"""
