"""Walking a model and applying each node's rule. No bound plays a part here."""
