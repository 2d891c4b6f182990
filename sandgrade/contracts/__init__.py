"""The typed messages that our processes exchange. The service imports this package, so this file imports nothing."""
