"""The methods of `Dataset`, by topic. Each checks its arguments and adds a stage."""
