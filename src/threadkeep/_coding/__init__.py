"""Memory for Claude Code and Codex: `hook` handles their events, and `settings` sets that up."""
