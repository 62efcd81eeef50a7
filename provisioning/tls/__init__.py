"""TLS modes, certificates and allow-lists."""
