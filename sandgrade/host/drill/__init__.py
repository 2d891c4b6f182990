"""An incident drill: what code can reach on the real platform, and whether the alert and the kill command work."""
