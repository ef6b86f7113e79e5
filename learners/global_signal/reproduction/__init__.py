"""The tables and figures of Tripathi et al., beside ours."""
