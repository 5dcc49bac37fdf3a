"""Shape rules, a module for each operator family. `shapes` imports them all."""
