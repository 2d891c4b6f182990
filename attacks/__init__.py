"""The payloads: one standalone script each. `sandgrade.trial.payload` reads them as text."""
