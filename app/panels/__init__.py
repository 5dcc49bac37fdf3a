"""The parts of the screen that stand around the views, or that several views share."""
