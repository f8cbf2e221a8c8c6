"""Networks, and the preprocessing that is learned and exported with them."""
