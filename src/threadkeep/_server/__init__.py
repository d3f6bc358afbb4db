"""The HTTP server: an OpenAI-compatible proxy, REST and the inspector page."""
