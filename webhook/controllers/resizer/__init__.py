"""Brings bound pods to their wanted size through `pods/resize`. docs/resizer.md gives the rules."""
