"""What users send and get back, defined once for the server, the SDK and the library."""
