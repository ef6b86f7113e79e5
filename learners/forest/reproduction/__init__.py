"""The table and figures of Patil et al., beside ours."""
