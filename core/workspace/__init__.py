"""An open model, and what a user looks at in it: stages, runs and tensors."""
