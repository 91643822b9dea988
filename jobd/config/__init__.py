"""Reads the YAML file into `jobd.core.settings`. Every function raises ConfigError, with one fault a line."""

from jobd.config.load import load_client_settings, load_settings, load_state_dir, load_store_address
from jobd.config.places import locate, working_directory
from jobd.config.store_address import parse_store_address

__all__ = [
    "load_client_settings",
    "load_settings",
    "load_state_dir",
    "load_store_address",
    "locate",
    "parse_store_address",
    "working_directory",
]
