"""From `KEY=VALUE` arguments and config files to objects, through Hydra."""
