"""One file for each rule of docs/sizing.md. A rule takes values and returns values."""
