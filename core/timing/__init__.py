"""How long a model takes where it will run, and where that time goes."""
