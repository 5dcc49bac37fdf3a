"""Example models, lessons, pictures and the browser's code."""
