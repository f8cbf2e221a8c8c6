"""Sources of rows and priors."""
