"""nodeshare: gives a pod a share of the node it runs on."""
