- id: ergo-check
  name: ergo check
  description: Find faults in agents, skills, prompt templates and graphs, without running them.
  entry: ergo check --if-any
  language: python
  # One process reads each root once.
  require_serial: true
  types: [text]
  files: |
    (?xi)(^|/)(
      (agents?|subagents|chatmodes|commands?|prompts)/.*\.md
      | skills/.*
      | graphs/[^/]*\.ya?ml
      | (AGENTS|CLAUDE|SKILL|.*\.agent)\.md
      | (package|\.mcp|\.pi/mcp)\.json
      | pyproject\.toml
    )$
