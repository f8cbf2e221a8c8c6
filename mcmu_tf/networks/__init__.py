"""The networks from features to logits, and the layers around them."""
