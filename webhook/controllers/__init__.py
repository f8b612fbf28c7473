"""Background work of `serve`: certificates, the resizer and policy status."""
