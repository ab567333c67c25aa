"""The commands. Each imports its workflow only when it runs, so --help is quick."""
