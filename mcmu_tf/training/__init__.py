"""Training one network: the compiled steps, the loop around them, and the device."""
