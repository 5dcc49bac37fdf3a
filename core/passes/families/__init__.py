"""The built-in passes, a module for each family. The registry imports every module here."""
