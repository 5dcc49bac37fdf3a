"""What the inspector says, as blocks that the app and the HTML page both show."""
