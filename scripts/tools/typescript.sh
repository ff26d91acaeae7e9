# shellcheck shell=bash
# bin/tsc and bin/biome need Node 24 on PATH.
from_npm typescript@7.1.2 @biomejs/biome@2.6.12
link_program "${prefix:?}/node_modules/.bin/tsc"
link_program "$prefix/node_modules/.bin/biome"
