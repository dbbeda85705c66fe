"""The objects behind the handles. Nothing here knows a C signature."""
