"""What the StableHLO and linalg back ends are built from."""
