"""The objectives, a file for each family. Each is a Keras loss that the custom loop shares."""
