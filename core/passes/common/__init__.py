"""What passes of several purposes share."""
