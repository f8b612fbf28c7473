"""Logs in as kubectl does. docs/login.md lists the fields.

The kubeconfig loader of the `kubernetes` package is not used: it ignores `as`, spends OIDC refresh tokens,
hides a plugin's prompts and quotes credentials in its errors. Here an error names a field, never its value,
and is not chained to a library's error that might quote one.
"""
