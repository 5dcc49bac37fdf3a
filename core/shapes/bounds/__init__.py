"""What follows once a user bounds the inputs: maxima, memory and FLOPs."""
