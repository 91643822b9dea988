"""The store on Redis or Valkey. `lua/keys.lua` has the map of its keys."""
