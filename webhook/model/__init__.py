"""The objects that we read, and Kubernetes' own rules about them. No I/O."""
