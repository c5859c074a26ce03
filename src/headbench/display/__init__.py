"""Results as lines of styled text, for the screen and the commands alike."""
