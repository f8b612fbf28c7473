"""The status of SizingPolicies."""
