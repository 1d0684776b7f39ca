# A project's first cases. ergo_cli/scaffolding/render.py gives the values.
_subdirectory: files
_envops:
  keep_trailing_newline: true
  trim_blocks: true
  undefined: jinja2.StrictUndefined
