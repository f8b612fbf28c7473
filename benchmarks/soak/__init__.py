"""`make soak`: a long mix of reviews while nodes and pods change, watches fail and clients misbehave."""
