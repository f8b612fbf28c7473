"""`make soak`: a long mix of reviews while nodes change, watches fail and clients misbehave."""
