"""The places where the owner hears, behind one interface."""
