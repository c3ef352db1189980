"""`read`, the plugins that it chooses among, and the formats that core reads itself."""
