"""How the rows along one axis, such as the items of a batch, pass through a graph."""

from . import domain_rules as domain_rules
