"""The sky-averaged signal: the tanh model of ARES under a foreground and radiometer noise."""
