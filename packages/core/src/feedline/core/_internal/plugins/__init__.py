"""The plugins that installed packages offer, and which format a name calls for."""
