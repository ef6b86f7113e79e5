"""The built-in IGM: boxes whose fields do not depend on (x_hi, log_fx), and the map from those to gas."""
