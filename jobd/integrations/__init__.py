"""jobd inside frameworks. `import jobd` loads none of this."""
