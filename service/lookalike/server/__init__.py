"""The HTTP service: settings, guards, and a file of routes per resource."""
