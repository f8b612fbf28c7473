"""Formulas for DaemonSets, fitted to their usage. docs/recommend.md gives the rules.

Import the modules one by one: `fitting` loads numpy and scipy, which are optional.
"""
