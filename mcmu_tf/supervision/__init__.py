"""What is known of the rows' classes. It needs only NumPy."""
