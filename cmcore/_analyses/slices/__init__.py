"""The search for the parts of the data where a model is worse."""
