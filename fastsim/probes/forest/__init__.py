"""The 21-cm forest: absorption by neutral gas towards a radio source, its noise and its summaries."""
