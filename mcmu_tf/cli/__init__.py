"""What the commands share: their flags, and setting up the process."""
