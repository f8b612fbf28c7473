"""A pod whose node the scheduler has yet to choose, such as a Deployment's."""
