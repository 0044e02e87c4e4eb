"""The implementation of `convert-linalg-to-loop`, imported only if a module uses linalg."""
