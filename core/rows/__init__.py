"""How the rows along one axis, such as the items of a batch, pass through a graph."""
