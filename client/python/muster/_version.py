"""The version of Muster that this package belongs to, as in CMakeLists.txt."""

VERSION = "0.2.0"
