"""The payloads: one standalone script each. `sandgrade.payload` reads them as text."""
