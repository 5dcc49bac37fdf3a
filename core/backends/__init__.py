"""What a part of a model can be handed to, and the cutting, padding and running around that.

`base.py` holds the interface of a backend, and `groups.py` the form in which a cut is stored.
"""
