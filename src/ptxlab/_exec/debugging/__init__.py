"""The debugger's two faces, for a terminal and for editors. Its core is `_tools/debugging`."""
