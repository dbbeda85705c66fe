- id: ptxlab-check
  name: ptxlab check
  description: Says whether ptxas would take PTX files. It needs no toolkit.
  entry: ptxlab check
  language: python
  files: \.ptx$
