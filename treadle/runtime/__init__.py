"""Loading, calling and caching compiled programs. Imports neither xDSL nor the compiler."""
