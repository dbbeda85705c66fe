"""How much ptxlab accepts. Each limit is far beyond what compilers emit; docs/reference/limits.md lists them."""

SOURCE_BYTES = 256 << 20
NESTING = 100
"""Of scopes, of parentheses and of an initialiser's braces."""
REGISTERS = 1 << 22
"""Declared in one function."""
VARIABLE_BYTES = 1 << 32
