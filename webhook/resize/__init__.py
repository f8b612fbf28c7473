"""Whether and how far a live pod changes. No I/O and no clock; docs/resizer.md gives the rules."""
