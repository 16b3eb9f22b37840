# Has an installed PROGRAM look for its libraries beside it, and nowhere else.
file(RPATH_SET FILE ${PROGRAM} NEW_RPATH "$ORIGIN/../lib/muster")
